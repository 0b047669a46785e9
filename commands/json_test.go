package commands_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"testing"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/registry"
)

// fill gives every field below v a value that is not zero, but for errors and go-sdk's types, which keep the protocol's names.
func fill(v reflect.Value) {
	switch v.Addr().Interface().(type) {
	case *time.Time:
		v.Set(reflect.ValueOf(time.Date(2030, 1, 2, 3, 4, 5, 6, time.UTC)))
		return
	case *json.RawMessage:
		v.SetBytes([]byte(`{"n":9007199254740993}`))
		return
	case *map[string]string:
		v.Set(reflect.ValueOf(map[string]string{"key": "value"}))
		return
	case *map[string][]string:
		v.Set(reflect.ValueOf(map[string][]string{"key": {"value"}}))
		return
	}
	switch kind := v.Kind(); {
	case kind == reflect.Struct && v.Type().PkgPath() != "github.com/modelcontextprotocol/go-sdk/mcp":
		for _, field := range v.Fields() {
			fill(field)
		}
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem())
	case kind == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0))
	case kind == reflect.String:
		v.SetString("text")
	case kind == reflect.Bool:
		v.SetBool(true)
	case v.CanInt():
		v.SetInt(7)
	case v.CanFloat():
		v.SetFloat(0.5)
	}
}

func throughJSON[T any](t *testing.T, value T) (back T) {
	t.Helper()
	data, err := json.Marshal(value)
	if err == nil {
		err = json.Unmarshal(data, &back)
	}
	if err != nil {
		t.Fatal(err)
	}
	if name := regexp.MustCompile(`"\w*[A-Z]\w*":`).Find(data); name != nil {
		t.Errorf("%T has the member %s", value, name)
	}
	return back
}

func survives[T any](t *testing.T) {
	t.Helper()
	var value T
	fill(reflect.ValueOf(&value).Elem())
	if back := throughJSON(t, value); !reflect.DeepEqual(back, value) {
		t.Errorf("%+v\ncame back as\n%+v", value, back)
	}
}

func TestEveryFieldSurvivesJSONInSnakeCase(t *testing.T) {
	survives[commands.Status](t)
	survives[commands.StatusChange](t)
	survives[commands.Event](t)
	survives[commands.Progress](t)
	survives[commands.Question](t)
	survives[config.Server](t)
}

func TestAFilterThatKeepsNothingSurvivesJSON(t *testing.T) {
	if throughJSON(t, config.Server{Tools: config.ToolFilter{Allow: []string{}}}).Tools.Keeps("erase") {
		t.Error("it keeps everything now")
	}
}

func TestAnErrorKeepsItsTextAndKindsThroughJSON(t *testing.T) {
	cause := fmt.Errorf("%w: %w", commands.ErrNeedsAuth, &commands.ServerError{Code: 7, Message: "no"})
	for _, back := range []error{
		throughJSON(t, commands.Status{Cause: cause}).Cause,
		throughJSON(t, commands.StatusChange{Status: commands.Status{Cause: cause}}).Cause,
		throughJSON(t, commands.Event{Err: cause}).Err,
	} {
		server, _ := errors.AsType[*commands.ServerError](back)
		if !errors.Is(back, commands.ErrNeedsAuth) || errors.Is(back, commands.ErrBusy) || back.Error() != cause.Error() || server.Code != 7 {
			t.Errorf("it came back as %#v", back)
		}
	}
}

func TestTheErrorsOfATypedCallSurviveJSON(t *testing.T) {
	for _, kind := range []error{registry.ErrFailed, registry.ErrInvalidOutput, registry.ErrDenied} {
		if back := throughJSON(t, commands.NewErrorJSON(fmt.Errorf("pay: %w", kind))); !errors.Is(back, kind) {
			t.Errorf("%v came back as %#v", kind, back)
		}
	}
}
