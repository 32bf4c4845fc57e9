// Writes Go's own CPU, heap and mutex profiles into the current folder.
package main

import (
	"context"
	"os"
	"runtime"
	"runtime/pprof"
	"sync"
	"syscall"
)

var sink int
var kept = make([][]byte, 0, 400)

func create(name string) *os.File {
	file, err := os.Create(name)
	if err != nil {
		panic(err)
	}
	return file
}

func contend(lock *sync.Mutex, done *sync.WaitGroup) {
	for i := 0; i < 100; i++ {
		lock.Lock()
		kept = append(kept, make([]byte, 4096))
		runtime.Gosched()
		lock.Unlock()
	}
	done.Done()
}

func main() {
	runtime.MemProfileRate = 1
	runtime.SetMutexProfileFraction(1)
	pprof.StartCPUProfile(create("cpu.prof"))
	var lock sync.Mutex
	var done sync.WaitGroup
	done.Add(4)
	for i := 0; i < 4; i++ {
		go contend(&lock, &done)
	}
	done.Wait()
	for turn, phase := range []string{"early", "late"} {
		pprof.SetGoroutineLabels(pprof.WithLabels(context.Background(), pprof.Labels("phase", phase)))
		for usage := (syscall.Rusage{}); usage.Utime.Nano()+usage.Stime.Nano() < int64(turn+1)*300e6; {
			syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
			for i := 0; i < 1000; i++ {
				sink += i
			}
		}
	}
	pprof.StopCPUProfile()
	runtime.GC()
	pprof.Lookup("heap").WriteTo(create("heap.prof"), 0)
	pprof.Lookup("mutex").WriteTo(create("mutex.prof"), 0)
}
