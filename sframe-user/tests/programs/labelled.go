// Works under two sets of pprof labels and under none, each in a function of its own.
package main

import (
	"context"
	"runtime/pprof"
)

var sink []byte

// Allocating puts some of the work on the thread's own stack.
func work() {
	for i := 0; i < 2000; i++ {
		sink = make([]byte, 64+i)
	}
}

//go:noinline
func forAlice(context.Context) { work() }

//go:noinline
func forBob(context.Context) { work() }

//go:noinline
func forNobody() { work() }

func main() {
	for {
		// Fresh strings, which the collector frees soon after.
		alice, bob := string([]rune("alice")), string([]rune("bob"))
		pprof.Do(context.Background(), pprof.Labels("tenant", alice, "secret", "s3cret"), forAlice)
		pprof.Do(context.Background(), pprof.Labels("http.route", "/b", "tenant", bob), forBob)
		forNobody()
	}
}
