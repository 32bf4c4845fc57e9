// goroutines MS PHASE...: runs each phase for that much CPU time.
package main

import (
	"os"
	"runtime"
	"strconv"
	"sync"
	"syscall"
	"time"
)

var (
	sink     int
	deadline time.Duration
	running  sync.WaitGroup
)

func cpuTime() time.Duration {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

//go:noinline
func repeat(times int, work func()) {
	for cpuTime() < deadline {
		for i := 0; i < times; i++ {
			work()
		}
	}
}

func inGoroutines(count int, work func()) {
	running.Add(count)
	for i := 0; i < count; i++ {
		go work()
	}
	running.Wait()
}

func spin() {
	for i := 0; i < 100000; i++ {
		sink += i
	}
}

var leaf = spin

//go:noinline
func callee() {
	var large [5000]int
	large[sink&1] = 1
	leaf()
	sink += large[sink&1]
}

func inlinedInner() { callee() }

func inlinedOuter() { inlinedInner() }

func caller() { inlinedOuter() }

func worker() {
	repeat(10, caller)
	running.Done()
}

// The runtime walks stacks on the thread's own.
func useSystemStack() {
	var callers [16]uintptr
	sink += runtime.Callers(0, callers[:])
}

//go:noinline
func recurse(depth int) int {
	if depth == 0 {
		return 0
	}
	return recurse(depth-1) + 1
}

func grow() {
	recurse(500)
	running.Done()
}

func growStacks() { inGoroutines(1, grow) }

var start = time.Now()

func readClock() { sink += int(time.Since(start)) }

// The runtime handles this signal, and then ignores it.
func raise() {
	syscall.RawSyscall(syscall.SYS_TGKILL, pid, pid, uintptr(syscall.SIGWINCH))
}

var pid = uintptr(os.Getpid())

// `pid` is then the id of main's thread too.
func init() { runtime.LockOSThread() }

var nowhere *int

//go:noinline
func fault() {
	sink += *nowhere
	leaf()
}

func recovers() {
	defer func() {
		for i := 0; i < 100000; i++ {
			sink += i
		}
		recover()
	}()
	fault()
}

type tree struct {
	left, right *tree
	label       string
}

func build(depth int) *tree {
	if depth == 0 {
		return nil
	}
	return &tree{build(depth - 1), build(depth - 1), strconv.Itoa(depth << 10)}
}

func allocate() {
	kept := map[int]*tree{}
	for i := 0; cpuTime() < deadline; i++ {
		kept[i%16] = build(12)
	}
	running.Done()
}

func main() {
	ms, _ := strconv.Atoi(os.Args[1])
	for _, phase := range os.Args[2:] {
		deadline = cpuTime() + time.Duration(ms)*time.Millisecond
		switch phase {
		case "chain":
			repeat(10, caller)
		case "goroutine":
			inGoroutines(2, worker)
		case "systemstack":
			repeat(1000, useSystemStack)
		case "morestack":
			repeat(10, growStacks)
		case "clock":
			repeat(1000, readClock)
		case "signal":
			repeat(100, raise)
		case "panic":
			repeat(10, recovers)
		case "garbage":
			inGoroutines(8, allocate)
		default:
			panic(phase)
		}
	}
}
