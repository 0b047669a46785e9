package adapt

// UntracedMeta takes the W3C trace context out of a _meta. Baggage stays.
var UntracedMeta = Members(map[string]Rewrite{"traceparent": leaveOut, "tracestate": leaveOut})

// UntracedParams is [UntracedMeta] for the params that hold the _meta.
var UntracedParams = Members(map[string]Rewrite{"_meta": UntracedMeta})
