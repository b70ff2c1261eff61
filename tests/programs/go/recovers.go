// Loads a library, and then counts the panics that Go makes out of faults.
package main

// #include <dlfcn.h>
import "C"

import (
	"os"
	"runtime"
)

var nowhere *int

func fault(recovered chan bool) {
	defer func() { recovered <- recover() != nil }()
	runtime.LockOSThread() // The thread then ends with the goroutine, so new ones are started.
	*nowhere = 1
}

func main() {
	count, recovered := 0, make(chan bool)
	if C.dlopen(C.CString(os.Args[1]), C.RTLD_NOW) != nil {
		for i := 0; i < 100; i++ {
			go fault(recovered)
			if <-recovered {
				count++
			}
		}
	}
	println(count)
}
