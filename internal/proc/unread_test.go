package proc

import (
	"fmt"
	"io"
	"runtime"
	"testing"
	"time"
)

func TestBuffered(t *testing.T) {
	p := start(t, child("read-five"))
	_, err := io.WriteString(p.Stdin, "12345678")
	must(err)
	_, err = fmt.Fscanln(p.Stdout, new(int))
	must(err)
	if n := p.Buffered(); n != 3 {
		t.Errorf("Buffered() = %d, want 3", n)
	}
	go p.Close()
	eventually(t, "nothing is buffered", func() bool { return p.Buffered() == 0 })
	p.Close()
	if n := p.Buffered(); n != 0 {
		t.Errorf("Buffered() = %d after Close", n)
	}
}

func TestUnread(t *testing.T) {
	for name, end := range map[string]func(*Process){
		"killed":  func(p *Process) { kill(p.PID()) },
		"stopped": func(p *Process) { p.Stop(time.Millisecond) },
		"closed":  (*Process).Close,
	} {
		t.Run(name, func(t *testing.T) {
			p := start(t, child("read-five"))
			_, err := io.WriteString(p.Stdin, "12345678")
			must(err)
			_, err = fmt.Fscanln(p.Stdout, new(int))
			must(err)
			end(p)
			if n := p.Unread(); n != 3 {
				t.Errorf("Unread() = %d, want 3", n)
			}
		})
	}
}

func TestUnreadCountsAnInterruptedWrite(t *testing.T) {
	p := start(t, child("read-five"))
	written := make(chan int)
	go func() {
		n, _ := p.Stdin.Write(make([]byte, 5<<20))
		written <- n
	}()
	_, err := fmt.Fscanln(p.Stdout, new(int))
	must(err)
	kill(p.PID())
	n := <-written
	mostRead := 5
	if runtime.GOOS == "windows" {
		mostRead += 4 << 10 // the chunk that was cancelled
	}
	if read := n - p.Unread(); read < 5 || read > mostRead {
		t.Errorf("Unread() = %d of %d written and 5 read", p.Unread(), n)
	}
}
