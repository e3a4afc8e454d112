// Drives our firecracker through Firecracker's Go SDK: sdk_client PROGRAM KERNEL INITRD ROOT_DISK.
// The guest prints "cpus N", and then "tick" for ever.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
	"time"

	sdk "github.com/firecracker-microvm/firecracker-go-sdk"
	"github.com/firecracker-microvm/firecracker-go-sdk/client/models"
)

var (
	ctx     = context.Background()
	disk    = os.Args[4]
	console = disk + ".console"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		fail(err)
	}
}

func fail(why any) {
	output, _ := os.ReadFile(console)
	log.Fatal(why, "\n", string(output))
}

func await(what string, condition func() bool) {
	for deadline := time.Now().Add(2 * time.Minute); !condition(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			fail("never " + what)
		}
	}
	fmt.Println(what)
}

func printed(text string) int { return strings.Count(string(must(os.ReadFile(console))), text) }

func start() *sdk.Machine {
	socket := disk + ".api"
	command := sdk.VMCommandBuilder{}.WithBin(os.Args[1]).WithSocketPath(socket).
		WithArgs([]string{"--id", "sdk", "--no-seccomp"}).
		WithStdout(must(os.Create(console))).WithStderr(os.Stderr).Build(ctx)
	machine := must(sdk.NewMachine(ctx, sdk.Config{
		SocketPath:      socket,
		KernelImagePath: os.Args[2],
		InitrdPath:      os.Args[3],
		KernelArgs:      "console=ttyS0 reboot=k panic=1 pci=off quiet",
		Drives:          sdk.NewDrivesBuilder(disk).Build(),
		VsockDevices:    []sdk.VsockDevice{{ID: "v", Path: disk + ".vsock", CID: 3}},
		LogFifo:         disk + ".log",
		LogLevel:        "Debug",
		MetricsFifo:     disk + ".metrics",
		MachineCfg:      models.MachineConfiguration{VcpuCount: sdk.Int64(2), MemSizeMib: sdk.Int64(256)},
	}, sdk.WithProcessRunner(command)))
	machine.Handlers.FcInit = machine.Handlers.FcInit.Append(sdk.NewCreateBalloonHandler(0, true, 1))
	check(machine.Start(ctx))
	return machine
}

func main() {
	// An emulated host needs more time than the SDK allows by default.
	check(os.Setenv("FIRECRACKER_GO_SDK_REQUEST_TIMEOUT_MILLISECONDS", "60000"))
	check(os.Setenv("FIRECRACKER_GO_SDK_INIT_TIMEOUT_SECONDS", "60"))
	machine := start()
	await("booted", func() bool { return printed("cpus 2") == 1 && printed("tick") > 0 })

	check(machine.PauseVM(ctx))
	time.Sleep(time.Second)
	ticks := printed("tick")
	time.Sleep(2 * time.Second)
	await("paused", func() bool {
		return *must(machine.DescribeInstanceInfo(ctx)).State == "Paused" && printed("tick") == ticks
	})
	check(machine.ResumeVM(ctx))
	await("resumed", func() bool { return printed("tick") > ticks })

	check(machine.UpdateGuestDrive(ctx, "root_drive", disk))
	check(machine.UpdateBalloon(ctx, 16))
	await("ballooned", func() bool {
		stats := must(machine.GetBalloonStats(ctx))
		return *stats.ActualMib == 16 && stats.TotalMemory > 100<<20
	})

	check(machine.Shutdown(ctx))
	check(machine.Wait(ctx))
	await("shut down", func() bool { return printed("Restarting system") == 1 })

	machine = start()
	check(machine.StopVMM())
	check(machine.Wait(ctx))
	fmt.Println("stopped")

	// A jail gets its files as links, and so from the same file system.
	for name, source := range map[string]string{"kernel": os.Args[2], "initrd": os.Args[3]} {
		check(os.WriteFile(filepath.Join(filepath.Dir(disk), name), must(os.ReadFile(source)), 0o644))
	}
	check(os.Chown(disk, 123, 100))
	bootSaveAndRestore(false)
	bootSaveAndRestore(true)
}
