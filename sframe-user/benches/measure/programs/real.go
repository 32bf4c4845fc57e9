// real check|format|serve: keeps a large part of Go's own library busy until it is killed.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"go/format"
	"go/importer"
	"go/token"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"text/template"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// The type checker, on net/http and all that it imports.
func check() {
	for {
		must(importer.ForCompiler(token.NewFileSet(), "source", nil).Import("net/http"))
	}
}

// gofmt's parser and printer, on the same package.
func reformat() {
	var sources [][]byte
	for _, path := range must(filepath.Glob(runtime.GOROOT() + "/src/net/http/*.go")) {
		sources = append(sources, must(os.ReadFile(path)))
	}
	for {
		for _, source := range sources {
			must(format.Source(source))
		}
	}
}

type pipes chan net.Conn

func (p pipes) Accept() (net.Conn, error) { return <-p, nil }
func (p pipes) Close() error              { return nil }
func (p pipes) Addr() net.Addr            { return &net.UnixAddr{} }

func (p pipes) dial(context.Context, string, string) (net.Conn, error) {
	client, server := net.Pipe()
	p <- server
	return client, nil
}

type order struct {
	Name  string
	Items []map[string]any
}

// An HTTP server that turns JSON into a page, and its client, over a pipe in memory.
func serve() {
	const row = `{{range $key, $value := .}}<td>{{html $key}}: {{printf "%v" $value}}</td>{{end}}`
	page := must(template.New("").Parse(`{{.Name}}{{range .Items}}<tr>` + row + `</tr>{{end}}`))
	listener := make(pipes)
	go http.Serve(listener, http.HandlerFunc(func(out http.ResponseWriter, in *http.Request) {
		var received order
		must(0, json.NewDecoder(in.Body).Decode(&received))
		must(0, page.Execute(out, received))
	}))
	sent := order{Name: "order"}
	for n := 0; n < 20; n++ {
		sent.Items = append(sent.Items, map[string]any{"number": n, "tags": []string{"a", "b"}})
	}
	client := http.Client{Transport: &http.Transport{DialContext: listener.dial}}
	for {
		body := bytes.NewReader(must(json.Marshal(sent)))
		reply := must(client.Post("http://pipe/", "application/json", body))
		must(io.Copy(io.Discard, reply.Body))
		reply.Body.Close()
	}
}

func main() {
	map[string]func(){"check": check, "format": reformat, "serve": serve}[os.Args[1]]()
}
