package access

import "testing"

func TestASweepKeepsEveryAccountThatIsInUse(t *testing.T) {
	for name, test := range map[string]struct {
		use  func(*Accounts, *Account)
		kept bool
	}{
		"unused":       {func(*Accounts, *Account) {}, false},
		"open":         {func(all *Accounts, _ *Account) { all.Open("caller") }, true},
		"with bytes":   {func(_ *Accounts, a *Account) { a.ForceBytes(1) }, true},
		"with a count": {func(_ *Accounts, a *Account) { a.Force(Sessions) }, true},
		"with a spent rate": {func(_ *Accounts, a *Account) {
			_ = a.Take(Requests)
			a.Give(Requests)
		}, true},
	} {
		all := NewAccounts()
		all.SetLimits(Limits{MaxConcurrent: 1, RatePerMinute: 1, RateBurst: 1})
		account := all.Open("caller")
		test.use(all, account)
		account.Close()
		all.Sweep()
		if kept := all.Open("caller") == account; kept != test.kept {
			t.Errorf("%s: kept is %v", name, kept)
		}
	}
}
