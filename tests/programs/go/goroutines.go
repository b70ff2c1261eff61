// Parks goroutines in many ways, and then prints runtime.Stack as one quoted line.
// Arguments: how many more to park, and a scene (age or spin) or how to fail once input ends.
package main

import (
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

var never = make(chan int)
var lock sync.Mutex
var counter uint64

// goroutines_in_c.go sets these.
var extras []func()
var areExtrasReady = func() bool { return true }
var failInC func()
var inC int

func inlined() { <-never }

//go:noinline
func receive() { inlined() }

//go:noinline
func recurse(depth int) {
	if depth > 0 {
		recurse(depth - 1)
	}
	never = <-make(chan chan int)
}

//go:noinline
func generic[T any](values chan T, value T) { values <- value }

type waiter struct{ group *sync.WaitGroup }

//go:noinline
func (w waiter) wait() { w.group.Wait() }

//go:noinline
func load(from *int) int { return *from }

func parkInPanic() {
	defer func() { select {} }()
	load(nil)
}

func choose() {
	select {
	case <-never:
	case <-make(chan bool):
	}
}

func lockThread() {
	runtime.LockOSThread()
	receive()
}

//go:noinline
func spin() {
	for {
		atomic.AddUint64(&counter, 1)
	}
}

//go:noinline
func fail(way string) {
	if way == "throw" {
		new(sync.Mutex).Unlock()
	} else if way == "c" {
		failInC()
	}
	load(nil)
}

func start() {
	var group sync.WaitGroup
	var method interface{ wait() } = &waiter{&group}
	group.Add(1)
	lock.Lock()
	reader, writer, _ := os.Pipe()
	go receive()
	go recurse(40)
	go generic(make(chan string), "")
	go method.wait()
	go parkInPanic()
	go choose()
	go lockThread()
	go time.Sleep(time.Hour)
	go func() { lock.Lock() }()
	go func() {
		reader.Read(make([]byte, 1))
		writer.Close()
	}()
	for _, extra := range extras {
		go extra()
	}
}

// Until all but this goroutine have come to rest.
func settle() string {
	for text := make([]byte, 1<<20); ; time.Sleep(time.Millisecond) {
		isReady := areExtrasReady()
		dump := string(text[:runtime.Stack(text, true)])
		if isReady && !strings.Contains(dump, "[runnable") && strings.Count(dump, "[syscall") == inC {
			return dump
		}
	}
}

func main() {
	start()
	dump := settle()
	count, _ := strconv.Atoi(os.Args[1])
	var started sync.WaitGroup
	started.Add(count)
	for i := 0; i < count; i++ {
		go func() {
			started.Done()
			receive()
		}()
	}
	started.Wait()
	way := strings.Join(os.Args[2:], "")
	if way == "age" {
		// A collection stamps a wait with the time of the one before.
		runtime.GC()
		runtime.GC()
		time.Sleep(1100 * time.Millisecond)
		runtime.GC()
	} else if way == "spin" {
		go spin()
		for atomic.LoadUint64(&counter) == 0 {
			runtime.Gosched()
		}
	}
	os.Stdout.WriteString(strconv.Quote(dump) + "\n")
	os.Stdin.Read(make([]byte, 1))
	go fail(way)
	select {}
}
