// A library for a host in C.
package main

import "C"

var sink int

//go:noinline
func spin() {
	for i := 0; i < 2000000; i++ {
		sink += i
	}
}

//export Work
func Work() {
	spin()
}

func main() {}
