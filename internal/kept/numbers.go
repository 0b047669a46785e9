package kept

import (
	"bytes"
	"cmp"
	"iter"
	"maps"
	"slices"
	"strconv"
	"unicode/utf8"
)

// firstInexact is where float64 stops having every integer. From there on it has the even ones.
const firstInexact = 1 << 53

// largeNumbers makes a filter's comparisons exact.
//
// The library compares numbers as float64, in which two 19-digit ids can be equal. So
// it is shown a stand-in for each large number: one that float64 holds exactly, and that
// has the same order among the others. The keys are the numbers' digits, without a sign.
type largeNumbers map[string]int64

// rankLargeNumbers gives a stand-in to each large number in a path and in the JSON that it is for.
func rankLargeNumbers(texts ...[]byte) largeNumbers {
	numbers := largeNumbers{}
	for _, text := range texts {
		for start, end := range numbersIn(text) {
			if digits := digitsIfLarge(text[start:end]); digits != "" {
				numbers[digits] = 0
			}
		}
	}
	byValue := func(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) }
	for rank, digits := range slices.SortedFunc(maps.Keys(numbers), byValue) {
		numbers[digits] = firstInexact + 2*int64(rank)
	}
	return numbers
}

// replace returns a text that was ranked, or a value in it, with the stand-ins.
func (numbers largeNumbers) replace(text []byte) []byte {
	if len(numbers) == 0 {
		return text
	}
	replaced := make([]byte, 0, len(text))
	copied := 0
	for start, end := range numbersIn(text) {
		if standIn, isLarge := numbers[digitsIfLarge(text[start:end])]; isLarge {
			replaced = append(replaced, text[copied:start]...)
			replaced = strconv.AppendInt(replaced, standIn, 10)
			copied = end
		}
	}
	return append(replaced, text[copied:]...)
}

// digitsIfLarge returns the digits of a number's whole part, or "" if it is below firstInexact.
func digitsIfLarge(number []byte) string {
	value, _ := strconv.ParseFloat(string(number), 64) // out of range, it is infinite
	switch {
	case value < firstInexact:
		return ""
	case !bytes.ContainsAny(number, ".eE"):
		return string(number)
	case value > 1e308:
		return "" // it is above every stand-in as it is
	}
	return strconv.FormatFloat(value, 'f', 0, 64)
}

// numbersIn yields where each number of a path or of JSON starts and ends, without its sign.
func numbersIn(text []byte) iter.Seq2[int, int] {
	return func(yield func(start, end int) bool) {
		for i := 0; i < len(text); {
			start, first := i, text[i]
			i++
			switch {
			case first == '"' || first == '\'':
				for ; i < len(text) && text[i] != first; i++ {
					if text[i] == '\\' {
						i++
					}
				}
				i++
			case isDigit(first):
				for i < len(text) && isOfNumber(text[i]) {
					i++
				}
				if !yield(start, i) {
					return
				}
			case isLetter(first): // digits in a name are no number
				for i < len(text) && (isLetter(text[i]) || isDigit(text[i])) {
					i++
				}
			}
		}
	}
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func isOfNumber(c byte) bool {
	return isDigit(c) || c == '.' || c == 'e' || c == 'E' || c == '+' || c == '-'
}

func isLetter(c byte) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || c == '_' || c >= utf8.RuneSelf
}
