// Calls a function whose stack grows, and so moves, while it runs.
package main

import "fmt"

//go:noinline
func grow(depth int) int {
	var locals [256]int
	locals[depth%256] = depth
	if depth == 0 {
		return 0
	}
	return grow(depth-1) + locals[depth%256]
}

func main() {
	sums := make(chan int)
	for n := 0; n < 4; n++ {
		go func() { sums <- grow(99) }()
	}
	fmt.Println(<-sums + <-sums + <-sums + <-sums)
}
