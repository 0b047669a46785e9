package schema

import (
	"bytes"
	"fmt"
	"strconv"

	"github.com/mcpvisor/mcpvisor/internal/text"
)

const (
	// maxDigits bounds a number's significant digits and its power of ten. It is
	// beyond every float64, and keeps exact arithmetic on the number cheap.
	maxDigits = 400
	// maxZeros is the most padding that is written out: enough for a 256-bit integer.
	maxZeros = 80
)

// checkRange refuses the valid JSON numbers that [respell] refuses.
func checkRange(number []byte) error {
	if len(number) <= maxDigits && !bytes.ContainsAny(number, "eE") {
		return nil
	}
	_, _, err := significantDigits(number)
	return err
}

// significantDigits returns the size of a valid JSON number as 0.digits × 10^position. Zero has no digits.
func significantDigits(number []byte) (digits []byte, position int64, err error) {
	mantissa := bytes.TrimPrefix(number, []byte("-"))
	var exponent int64
	if e := bytes.IndexAny(mantissa, "eE"); e >= 0 {
		exponent, _ = strconv.ParseInt(string(mantissa[e+1:]), 10, 32) // saturates
		mantissa = mantissa[:e]
	}
	whole, fraction, _ := bytes.Cut(mantissa, []byte("."))
	digits = bytes.TrimLeft(append(bytes.Clone(whole), fraction...), "0")
	position = int64(len(digits)-len(fraction)) + exponent
	if digits = bytes.TrimRight(digits, "0"); len(digits) == 0 {
		return nil, 0, nil
	}
	if len(digits) > maxDigits || position > maxDigits || position < -maxDigits {
		return nil, 0, fmt.Errorf("the number %s is out of range: the limits are %d digits and a size of 1e±%[2]d",
			text.Cut(string(number), 24), maxDigits)
	}
	return digits, position, nil
}

// respell returns the one spelling of a valid JSON number's value.
func respell(number []byte) ([]byte, error) {
	digits, position, err := significantDigits(number)
	if err != nil {
		return nil, err
	}
	if len(digits) == 0 {
		return []byte("0"), nil
	}

	var out []byte
	if number[0] == '-' {
		out = append(out, '-')
	}
	zeros := func(n int) []byte { return bytes.Repeat([]byte("0"), n) }
	switch point := int(position); {
	case point < -maxZeros || point-len(digits) > maxZeros:
		return fmt.Appendf(out, "%se%d", digits, point-len(digits)), nil
	case point <= 0:
		return append(append(append(out, "0."...), zeros(-point)...), digits...), nil
	case point >= len(digits):
		return append(append(out, digits...), zeros(point-len(digits))...), nil
	default:
		return append(append(append(out, digits[:point]...), '.'), digits[point:]...), nil
	}
}
