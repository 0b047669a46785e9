package budget

import "testing"

func TestSharesCountAgainstTheWhole(t *testing.T) {
	whole := New(15, nil)
	first, second := New(10, whole), New(10, whole)
	if !first.Take(10) || first.Take(1) {
		t.Error("a share does not end at its own limit")
	}
	if second.Take(6) || second.Held() != 0 || !second.Take(5) {
		t.Error("a share does not end at the limit of the whole")
	}
	second.Force(20)
	first.Give(10)
	if first.Take(1) || whole.Held() != 25 {
		t.Errorf("forced bytes are not counted: the whole holds %d", whole.Held())
	}
}
