// Runs a command in a sandbox that has a confined process of its own.
//
//	go build sandbox.go && ./sandbox IMAGE COMMAND...
package main

// #cgo pkg-config: kvmcore-c
// #include <kvmcore.h>
// #include <stdlib.h>
import "C"

import (
	"errors"
	"fmt"
	"os"
	"unsafe"
)

func errorOf(failure *C.kvmcore_error) error {
	if failure == nil {
		return nil
	}
	defer C.kvmcore_error_free(failure)
	return errors.New(C.GoString(C.kvmcore_error_message(failure)))
}

// The array ends with nil.
func cStrings(words ...string) (array []*C.char, free func()) {
	for _, word := range words {
		array = append(array, C.CString(word))
	}
	return append(array, nil), func() {
		for _, word := range array {
			C.free(unsafe.Pointer(word))
		}
	}
}

func create(settings map[string]string) (*C.kvmcore_machine, error) {
	var options *C.kvmcore_options
	if err := errorOf(C.kvmcore_options_new(&options)); err != nil {
		return nil, err
	}
	defer C.kvmcore_options_free(options)
	for name, value := range settings {
		pair, free := cStrings(name, value)
		defer free()
		if err := errorOf(C.kvmcore_options_add(options, pair[0], pair[1])); err != nil {
			return nil, err
		}
	}
	var machine *C.kvmcore_machine
	err := errorOf(C.kvmcore_machine_create(options, &machine))
	return machine, err
}

func run(image string, command []string) (int, error) {
	sandbox, err := create(map[string]string{"root": image, "memory": "256M", "vmm": "vmm"})
	if err != nil {
		return 1, err
	}
	defer C.kvmcore_machine_free(sandbox)

	arguments, free := cStrings(command...)
	defer free()
	var result C.kvmcore_result
	if err := errorOf(C.kvmcore_sandbox_exec(sandbox, &arguments[0], nil, 0, nil, &result)); err != nil {
		return 1, err
	}
	defer C.kvmcore_bytes_free(&result.output)
	defer C.kvmcore_bytes_free(&result.errors)
	fmt.Print(C.GoStringN(result.output.data, C.int(result.output.size)))
	fmt.Fprint(os.Stderr, C.GoStringN(result.errors.data, C.int(result.errors.size)))
	return int(result.status), nil
}

func main() {
	if len(os.Args) < 3 {
		os.Exit(2)
	}
	status, err := run(os.Args[1], os.Args[2:])
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	os.Exit(status)
}
