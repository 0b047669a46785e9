package bubble

import (
	"runtime"
	"sync"
	"testing"
	"time"
)

// On two threads, this crashes the detector in nearly every run.
func TestTimersThatAreDueAtOnceLeaveTheDetectorAlive(t *testing.T) {
	if !detectsRaces() {
		t.Skip("it needs -race")
	}
	threads := runtime.GOMAXPROCS(0)
	Test(t, func(*testing.T) {
		var receivers sync.WaitGroup
		for range 8 {
			receivers.Go(func() {
				for range 5000 {
					<-time.After(0)
				}
			})
		}
		receivers.Wait()
	})
	if now := runtime.GOMAXPROCS(0); now != threads {
		t.Errorf("later tests get %d threads, want %d", now, threads)
	}
}
