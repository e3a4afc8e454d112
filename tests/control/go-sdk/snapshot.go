package main

import (
	"fmt"
	"os"
	"path/filepath"

	sdk "github.com/firecracker-microvm/firecracker-go-sdk"
	"github.com/firecracker-microvm/firecracker-go-sdk/client/models"
)

// The configuration of a machine, and the directory in which its process works.
func configure(id string, jailed bool) (sdk.Config, []sdk.Opt, string) {
	base := filepath.Dir(disk)
	output := must(os.Create(console))
	config := sdk.Config{
		SocketPath:      id + ".api",
		KernelImagePath: filepath.Join(base, "kernel"),
		InitrdPath:      filepath.Join(base, "initrd"),
		KernelArgs:      "console=ttyS0 reboot=k panic=1 pci=off quiet",
		Drives:          sdk.NewDrivesBuilder(disk).Build(),
		Seccomp:         sdk.SeccompConfig{Enabled: true},
		MachineCfg: models.MachineConfiguration{
			VcpuCount: sdk.Int64(2), MemSizeMib: sdk.Int64(256), Smt: sdk.Bool(true)},
	}
	if !jailed {
		check(os.Chdir(base))
		command := sdk.VMCommandBuilder{}.WithBin(os.Args[1]).WithSocketPath(config.SocketPath).
			WithStdout(output).WithStderr(os.Stderr).Build(ctx)
		return config, []sdk.Opt{sdk.WithProcessRunner(command)}, base
	}
	config.JailerCfg = &sdk.JailerConfig{
		ID: id, UID: sdk.Int(123), GID: sdk.Int(100), NumaNode: sdk.Int(0), CgroupVersion: "2",
		ExecFile: os.Args[1], JailerBinary: filepath.Join(filepath.Dir(os.Args[1]), "jailer"),
		ChrootBaseDir: base, ChrootStrategy: sdk.NewNaiveChrootStrategy(config.KernelImagePath), Stdout: output,
	}
	return config, nil, filepath.Join(base, filepath.Base(os.Args[1]), id, "root")
}

func bootSaveAndRestore(jailed bool) {
	config, options, saved := configure("first", jailed)
	machine := must(sdk.NewMachine(ctx, config, options...))
	check(machine.Start(ctx))
	await(fmt.Sprint("booted, jailed: ", jailed), func() bool { return printed("tick") > 0 })
	check(machine.PauseVM(ctx))
	check(machine.CreateSnapshot(ctx, "memory", "state"))
	check(machine.StopVMM())
	check(machine.Wait(ctx))

	// The SDK looks for the snapshot in its own directory, and puts nothing in a clone's jail.
	config, options, directory := configure("clone", jailed)
	if jailed {
		check(os.MkdirAll(directory, 0o700))
		for _, name := range []string{"memory", "state", filepath.Base(disk)} {
			check(os.Link(filepath.Join(saved, name), filepath.Join(directory, name)))
		}
	}
	check(os.Chdir(directory))
	machine = must(sdk.NewMachine(ctx, config, append(options, sdk.WithSnapshot("memory", "state"))...))
	check(machine.Start(ctx))
	check(machine.ResumeVM(ctx))
	await("restored", func() bool { return printed("tick") > 0 && printed("cpus") == 0 })
	check(machine.StopVMM())
	check(machine.Wait(ctx))
}
