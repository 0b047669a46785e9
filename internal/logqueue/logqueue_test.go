package logqueue

import (
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"go.uber.org/zap/zaptest/observer"

	"github.com/mcpvisor/mcpvisor/internal/testing/bubble"
)

// account adds up the entries that were written and those that were said to be dropped.
func account(logs *observer.ObservedLogs) (written, dropped int64) {
	for _, e := range logs.All() {
		if n, ok := e.ContextMap()["dropped"].(int64); ok {
			dropped += n
		} else {
			written++
		}
	}
	return written, dropped
}

func TestBlockedLogHoldsNobodyUpAndCountsWhatItLost(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		host, logs := observer.New(zap.InfoLevel)
		open := make(chan struct{})
		log, stop := New(zap.New(host, zap.Hooks(func(zapcore.Entry) error {
			<-open
			return nil
		})))
		for range 3 * maxWaiting {
			log.Info("entry") // synctest reports a deadlock if this waits
		}
		stop()
		close(open)
		synctest.Wait()
		if written, dropped := account(logs); written > maxWaiting+1 || written+dropped != 3*maxWaiting {
			t.Errorf("%d were written and %d dropped", written, dropped)
		}
	})
}

func TestPanicInTheLogCostsOneEntry(t *testing.T) {
	host, logs := observer.New(zap.InfoLevel)
	log, stop := New(zap.New(host, zap.Hooks(func(zapcore.Entry) error { panic("staged") })))
	log.Info("first")
	log.With(zap.String("server", "s")).Info("second")
	stop()
	if logs.FilterField(zap.String("server", "s")).Len() != 1 {
		t.Errorf("the log has %v", logs.All())
	}
}

func TestShareHasARateAndCountsTheRest(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		host, logs := observer.New(zap.InfoLevel)
		log, flush := Share(zap.New(host))
		for range 10 {
			for range 1000 {
				log.Info("noise")
			}
			time.Sleep(time.Second)
		}
		flush()
		synctest.Wait()
		if written, dropped := account(logs); written != shareBurst+9*sharePerSecond || written+dropped != 10_000 {
			t.Errorf("%d were written and %d dropped", written, dropped)
		}
	})
}
