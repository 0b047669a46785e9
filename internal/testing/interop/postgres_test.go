//go:build interop && unix

package interop_test

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"os/user"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/mcpvisor/mcpvisor/commands"
)

// A transaction ends with the MCP server that holds it open. On the next server
// the credit would commit by itself, without the debit.
func TestHalfATransactionIsNotCommitted(t *testing.T) {
	const (
		debit  = "update accounts set balance = balance - 50 where name = 'a'"
		credit = "update accounts set balance = balance + 50 where name = 'b'"
	)
	db := startPostgres(t)
	db.query(t, "create table accounts (name text, balance int)")
	server := entry{Command: npmProgram("postgres-mcp"), Env: map[string]string{"POSTGRES_CONNECTION_STRING": db.url}}

	for _, f := range frontends {
		t.Run(f.name, func(t *testing.T) {
			db.query(t, "truncate accounts; insert into accounts values ('a', 100), ('b', 100)")
			balances := func() string {
				return db.query(t, "select string_agg(name || '=' || balance, ' ' order by name) from accounts")
			}
			alice := f.start(t, server, "alice")("alice", nil)
			execute := func(statements ...string) error {
				for _, sql := range statements {
					if _, err := alice(bounded(t), "s__pg_execute_sql", fmt.Sprintf(`{"sql":%q}`, sql)); err != nil {
						return fmt.Errorf("%s: %w", sql, err)
					}
				}
				return nil
			}

			check(t, execute("begin", debit))
			wantEqual(t, db.query(t, "select count(*) from pg_stat_activity where state = 'idle in transaction'"), "1")
			killAll(t, server.Command)

			err := execute(credit, "commit")
			wantEqual(t, balances(), "a=100 b=100")
			if err == nil {
				t.Fatal("every step after the kill succeeded")
			}
			wantText(t, err.Error(), credit, commands.ErrStateLost.Error())
			if f.name == "library" {
				wantEqual(t, errors.Is(err, commands.ErrStateLost), true)
				wantEqual(t, errors.Is(err, commands.ErrNotSent), true)
			}

			check(t, execute("begin", debit, credit, "commit"))
			wantEqual(t, balances(), "a=50 b=150")
		})
	}
}

// killAll kills this process's descendants that run a program, and waits until they are gone.
func killAll(t *testing.T, program string) {
	t.Helper()
	pids := running(program)
	if len(pids) == 0 {
		t.Fatalf("%s is not running", program)
	}
	for _, pid := range pids {
		check(t, syscall.Kill(pid, syscall.SIGKILL))
		eventually(t, func() bool { return errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) })
	}
}

// postgres is a PostgreSQL of the test's own, which listens only on a Unix socket.
type postgres struct{ psql, url string }

func startPostgres(t *testing.T) postgres {
	// The path of t.TempDir can be too long for a socket, and only its owner may enter it.
	dir := must(os.MkdirTemp("", "pg")) //nolint:usetesting // see above
	t.Cleanup(func() { check(t, os.RemoveAll(dir)) })

	// PostgreSQL refuses to run as root.
	var owner *syscall.Credential
	if os.Geteuid() == 0 {
		nobody := must(user.Lookup("nobody"))
		uid, gid := must(strconv.Atoi(nobody.Uid)), must(strconv.Atoi(nobody.Gid))
		check(t, os.Chown(dir, uid, gid))
		owner = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	}
	command := func(name string, args ...string) *exec.Cmd {
		cmd := exec.Command(findProgram(t, name, "postgresql"), args...)
		cmd.Dir = dir
		cmd.Env = []string{"LC_ALL=C"}
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: owner}
		return cmd
	}

	if out, err := command("initdb", "-D", "data", "--username=test", "--auth=trust", "--no-sync").CombinedOutput(); err != nil {
		t.Fatalf("initdb: %v\n%s", err, out)
	}
	log := background(t, command("postgres", "-D", "data", "-k", dir, "--listen_addresses=", "--fsync=off"), syscall.SIGINT)
	eventually(t, func() bool { return strings.Contains(log(), "ready to accept connections") })
	return postgres{findProgram(t, "psql", "postgresql"), "postgresql://test@localhost:5432/postgres?host=" + url.QueryEscape(dir)}
}

// query runs SQL on a connection of its own, so it sees only what is committed.
func (p postgres) query(t *testing.T, sql string) string {
	t.Helper()
	out, err := exec.CommandContext(bounded(t), p.psql, "--no-psqlrc", "--no-align", "--tuples-only", "--command", sql, p.url).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", sql, err, out)
	}
	return strings.TrimSpace(string(out))
}
