package doccheck

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path"
	"strings"
	"testing"
)

// isForHosts reports whether a file is in a package that the manual teaches.
// Packages client and transport are layers of the supervisor, and share its internal types.
func isForHosts(file string) bool {
	folder := path.Dir(file)
	isLayer := folder == "client" || folder == "transport"
	return !isTest(file) && !isLayer && !isInternal(file) && !under(file, "cmd") && !under(file, "examples")
}

func isInternal(name string) bool { return strings.Contains("/"+name, "/internal/") }

func TestThePublicAPINamesNoInternalType(t *testing.T) {
	for name, code := range files(t, ".go") {
		if !isForHosts(name) {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, code, 0)
		if err != nil {
			t.Fatal(err)
		}
		internal := map[string]bool{}
		for _, spec := range file.Imports {
			imported := strings.Trim(spec.Path.Value, `"`)
			internal[path.Base(imported)] = internal[path.Base(imported)] || isInternal(imported)
		}
		ast.FileExports(file)
		ast.Inspect(file, func(node ast.Node) bool {
			switch node := node.(type) {
			case *ast.FuncDecl:
				node.Body = nil
				return node.Recv == nil || isExportedType(node.Recv.List[0].Type)
			case *ast.ValueSpec:
				node.Values = nil
			case *ast.SelectorExpr:
				if from, ok := node.X.(*ast.Ident); ok && internal[from.Name] {
					t.Errorf("%s shows hosts %s.%s", name, from.Name, node.Sel.Name)
				}
			}
			return true
		})
	}
}

// isExportedType takes a method's receiver, such as *T or T[U].
func isExportedType(receiver ast.Expr) bool {
	for node := range ast.Preorder(receiver) {
		if name, ok := node.(*ast.Ident); ok {
			return name.IsExported()
		}
	}
	return false
}
