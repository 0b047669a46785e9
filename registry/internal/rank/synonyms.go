package rank

import (
	"slices"
	"strings"
	"sync"
)

// thesaurus has the words that people and tool authors use for the same thing,
// a set to a line. A word may be in several sets, which does not join them.
const thesaurus = `
get fetch retrieve read show view display see print load look inspect
list enumerate browse show all
create make new add generate insert
add append insert attach
write save store persist record
update edit modify change set patch alter replace rewrite amend fix
delete remove erase forget drop clear destroy discard purge unlink
search find locate query lookup grep filter
move rename relocate transfer
copy duplicate clone
run execute evaluate invoke trigger launch
start begin launch
stop end finish halt terminate kill cancel
close quit exit shut
open navigate visit go browse
select choose pick switch
click tap press
press hit
type enter fill input
wait pause sleep until
send post publish notify
upload attach
download export
compress zip gzip archive
emulate simulate pretend mock fake
toggle enable disable turn
check verify validate audit test
analyze explain investigate diagnose
resolve done complete
reveal highlight
reply comment respond
back previous
resize size dimension
sum add total plus
count number many
compare diff difference
think reason plan
remember memory memorize recall
directory folder dir
file document
image picture photo screenshot png jpeg
audio sound mp3
video screencast recording movie
page tab
page site website webpage
url link address
dialog popup alert modal prompt
javascript js script code snippet
relation relationship link connection edge
entity node
observation fact note
user person people member account
info information detail metadata
content text body
tree hierarchy structure
multiple several many batch bulk
allow permit authorize
environment env
config configuration setting preference
database db table
row record entry
column field property attribute
request call http
error failure exception
message email mail
issue ticket bug
repository repo
event meeting appointment
task todo job
performance speed slow profile
large big size
small tiny little
`

// synonyms maps a stem to the stems that may stand for it.
var synonyms = sync.OnceValue(func() map[string][]string {
	related := map[string][]string{}
	for line := range strings.Lines(thesaurus) {
		terms := stems{}.appendTerms(nil, line)
		for _, term := range terms {
			for _, other := range terms {
				if other != term && !slices.Contains(related[term], other) {
					related[term] = append(related[term], other)
				}
			}
		}
	}
	return related
})
