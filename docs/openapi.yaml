openapi: 3.0.3
info:
  title: kvmcore
  version: 0.2.0
  description: Firecracker's API as vmm serves it on a Unix socket, and vmm's own routes under /kvmcore.
  license: {name: Apache-2.0}
servers: [{url: "http://localhost"}]
paths:
  /:
    get:
      summary: The instance's name and state.
      responses: {"200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/InstanceInfo"}}}}, "400": &fault {$ref: "#/components/responses/Fault"}}
  /version:
    get:
      summary: The version of Firecracker's API, and of kvmcore.
      responses: {"200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Version"}}}}, "400": *fault}
  /actions:
    put:
      summary: Starts the machine or, afterwards, flushes the metrics or presses Ctrl-Alt-Del (x86-64).
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Action"}}}}
      responses: &done {"204": {description: Done}, "400": *fault}
  /vm:
    patch:
      summary: After the start, pauses or resumes the vCPUs.
      requestBody: {content: {application/json: {schema: {type: object, required: [state], properties: {state: {type: string, enum: [Paused, Resumed]}}}}}}
      responses: *done
  /vm/config:
    get:
      summary: The whole configuration, as a configuration file has it.
      responses: {"200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/ConfigFile"}}}}, "400": *fault}
  /machine-config:
    get:
      summary: The vCPUs and memory.
      responses: {"200": {description: OK, content: {application/json: {schema: &machine {$ref: "#/components/schemas/Machine"}}}}, "400": *fault}
    put:
      summary: Before the start, sets them. vcpu_count and mem_size_mib are required.
      requestBody: {content: {application/json: {schema: *machine}}}
      responses: *done
    patch:
      summary: Before the start, changes some of them.
      requestBody: {content: {application/json: {schema: *machine}}}
      responses: *done
  /boot-source:
    put:
      summary: Before the start, names the kernel.
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/BootSource"}}}}
      responses: *done
  /drives/{drive_id}:
    parameters: [{name: drive_id, in: path, required: true, schema: &id {type: string, pattern: "^[A-Za-z0-9_]{1,64}$"}}]
    put:
      summary: Before the start, adds or replaces a disk.
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Drive"}}}}
      responses: *done
    patch:
      summary: After the start, gives a disk another image, or the same one at its present size, or changes the buckets that are given.
      requestBody: {content: {application/json: {schema: {type: object, required: [drive_id], properties: {drive_id: *id, path_on_host: &text {type: string}, rate_limiter: &limiter {$ref: "#/components/schemas/RateLimiter"}}}}}}
      responses: *done
  /network-interfaces/{iface_id}:
    parameters: [{name: iface_id, in: path, required: true, schema: *id}]
    put:
      summary: Before the start, adds or replaces a card on a tap.
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/NetworkInterface"}}}}
      responses: *done
    patch:
      summary: After the start, changes the buckets that are given.
      requestBody: {content: {application/json: {schema: {type: object, required: [iface_id], properties: {iface_id: *id, rx_rate_limiter: *limiter, tx_rate_limiter: *limiter}}}}}
      responses: *done
  /mmds/config:
    put:
      summary: Before the start, puts the metadata service in some cards.
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/MmdsConfig"}}}}
      responses: *done
  /mmds:
    get:
      summary: The metadata.
      responses: {"200": {description: OK, content: {application/json: {schema: {}}}}, "400": *fault}
    put:
      summary: Replaces it with any JSON.
      requestBody: {content: {application/json: {schema: {}}}}
      responses: *done
    patch:
      summary: Merges a patch into it, as RFC 7396 has it.
      requestBody: {content: {application/json: {schema: {}}}}
      responses: *done
  /pmem/{id}:
    parameters: [{name: id, in: path, required: true, schema: *id}]
    put:
      summary: Before the start, adds or replaces persistent memory.
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Pmem"}}}}
      responses: *done
    patch:
      summary: After the start, changes the buckets that are given.
      requestBody: {content: {application/json: {schema: {type: object, required: [id], properties: {id: *id, rate_limiter: *limiter}}}}}
      responses: *done
  /cpu-config:
    put:
      summary: Before the start, modifies the CPU, in the place of any static template.
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/CpuConfig"}}}}
      responses: *done
  /serial:
    put:
      summary: Before the start, sends the console's output to a file, or limits it.
      requestBody: {content: {application/json: {schema: {type: object, properties: {serial_out_path: *text, rate_limiter: &bucket {$ref: "#/components/schemas/TokenBucket"}}}}}}
      responses: *done
  /vsock:
    put:
      summary: Before the start, adds the vsock device.
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Vsock"}}}}
      responses: *done
  /entropy:
    put:
      summary: Before the start, adds the entropy device.
      requestBody: {content: {application/json: {schema: &entropy {type: object, nullable: true, properties: {rate_limiter: *limiter}}}}}
      responses: *done
  /balloon:
    get:
      summary: The balloon's configuration.
      responses: {"200": {description: OK, content: {application/json: {schema: &balloon {$ref: "#/components/schemas/Balloon"}}}}, "400": *fault}
    put:
      summary: Before the start, adds the balloon.
      requestBody: {content: {application/json: {schema: *balloon}}}
      responses: *done
    patch:
      summary: After the start, changes its target.
      requestBody: {content: {application/json: {schema: {type: object, required: [amount_mib], properties: {amount_mib: &count {type: integer, format: int64, minimum: 0}}}}}}
      responses: *done
  /balloon/statistics:
    get:
      summary: After the start, the balloon's size and the guest's latest statistics.
      responses: {"200": {description: OK, content: {application/json: {schema: {type: object, required: [target_pages, actual_pages, target_mib, actual_mib], additionalProperties: *count}}}}, "400": *fault}
    patch:
      summary: After the start, changes how often the guest is asked for them.
      requestBody: {content: {application/json: {schema: {type: object, required: [stats_polling_interval_s], properties: {stats_polling_interval_s: *count}}}}}
      responses: *done
  /balloon/hinting/start:
    patch:
      summary: After the start, has the guest name its free pages.
      requestBody: {content: {application/json: {schema: {type: object, properties: {acknowledge_on_stop: {type: boolean, default: true}}}}}}
      responses: *done
  /balloon/hinting/status:
    get:
      summary: After the start, the latest command of each side.
      responses: {"200": {description: OK, content: {application/json: {schema: {type: object, properties: {host_cmd: *count, guest_cmd: {type: integer, nullable: true}}}}}}, "400": *fault}
  /balloon/hinting/stop:
    patch:
      summary: After the start, gives the guest those pages back.
      responses: *done
  /hotplug/memory:
    get:
      summary: After the start, the region's sizes and how much is plugged.
      responses: {"200": {description: OK, content: {application/json: {schema: {allOf: [&hotplug {$ref: "#/components/schemas/Hotplug"}, {type: object, properties: {plugged_size_mib: *count, requested_size_mib: *count}}]}}}}, "400": *fault}
    put:
      summary: Before the start, adds a region of hot-pluggable memory.
      requestBody: {content: {application/json: {schema: *hotplug}}}
      responses: *done
    patch:
      summary: After the start, asks the guest to have this much plugged.
      requestBody: {content: {application/json: {schema: {type: object, required: [requested_size_mib], properties: {requested_size_mib: *count}}}}}
      responses: *done
  /logger:
    put:
      summary: Before the start, sets up the log.
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Logger"}}}}
      responses: *done
  /metrics:
    put:
      summary: Before the start, and once, names the file that takes a line of metrics each minute.
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Metrics"}}}}
      responses: *done
  /snapshot/create:
    put:
      summary: After the start, writes a snapshot whose memory file is as Firecracker's is.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              required: [snapshot_path, mem_file_path]
              properties: {snapshot_path: *text, mem_file_path: *text, snapshot_type: {type: string, enum: [Full, Diff]}}
      responses: *done
  /snapshot/load:
    put:
      summary: In place of the start, restores a snapshot, which is paused unless resume_vm is set.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              required: [snapshot_path]
              properties:
                snapshot_path: *text
                mem_file_path: *text
                mem_backend: {type: object, required: [backend_type, backend_path], properties: {backend_type: {type: string, enum: [File, Uffd]}, backend_path: *text}}
                resume_vm: {type: boolean}
                clock_realtime: {type: boolean}
                huge_pages: {type: string, enum: [Snapshot, None]}
                track_dirty_pages: {type: boolean}
                enable_diff_snapshots: {type: boolean, deprecated: true}
                network_overrides: {type: array, items: {type: object, required: [iface_id, host_dev_name], properties: {iface_id: *id, host_dev_name: *text}}}
                vsock_override: {type: object, required: [uds_path], properties: {uds_path: *text}}
      responses: *done
  /kvmcore/snapshot:
    get:
      summary: After the start, how far the snapshot under way has got. Zeros if there is none.
      responses: {"200": {description: OK, content: {application/json: {schema: {type: object, properties: {done_bytes: *count, total_bytes: *count}}}}}, "400": *fault}
    put:
      summary: After the start, writes a snapshot into a directory.
      requestBody: {content: {application/json: {schema: {type: object, required: [directory], properties: {directory: *text, diff: {type: boolean}, with_disks: {type: boolean}, live: {type: boolean}, format: {type: string, enum: [packed, raw]}}}}}}
      responses: *done
    delete:
      summary: After the start, cancels the save or the fork that is under way. With a directory, only a save into that.
      requestBody: {content: {application/json: {schema: {type: object, properties: {directory: *text}}}}}
      responses: *done
  /kvmcore/fork:
    put:
      summary: After the start, captures the guest for `vmm fork`. The descriptors of its files come first, attached to responses of status 102.
      responses: {"200": {description: The list of those files. Its form may change from one release to the next.}, "400": *fault}
  /kvmcore/agent:
    put:
      summary: After the start, calls a sandbox's agent. A socket comes first, attached to a response of status 102. It gives a line once the agent has answered, or else closes.
      responses: {"200": {description: An empty object.}, "400": *fault}
  /kvmcore/migration:
    put:
      summary: After the start, moves the guest over the connected socket that comes as SCM_RIGHTS with the request's first bytes. After an interruption, it finishes that move.
      requestBody: {content: {application/json: {schema: {type: object, properties: {max_pause_ms: *count, post_copy: {type: boolean}, patience_ms: *count}}}}}
      responses: &migration {"200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Migration"}}}}, "400": *fault}
    get:
      summary: After the start, how far the latest migration has got.
      responses: *migration
    delete:
      summary: Cancels the migration that is under way, unless it has handed the guest over. With take_back, resumes a guest whose move has failed after that.
      requestBody: {content: {application/json: {schema: {type: object, properties: {take_back: {type: boolean}}}}}}
      responses: *done
  /kvmcore/config:
    put:
      summary: Before the start, sets what only kvmcore has.
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/OwnOptions"}}}}
      responses: *done
  /kvmcore/memory-limit:
    patch:
      summary: After the start, changes the limit of a machine that has one.
      requestBody: {content: {application/json: {schema: {type: object, required: [limit_bytes], properties: {limit_bytes: *count}}}}}
      responses: *done
  /kvmcore/stats:
    get:
      summary: After the start, the counters.
      responses: {"200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Stats"}}}}, "400": *fault}
  /kvmcore/stop:
    put:
      summary: Ends the run.
      responses: *done
components:
  responses:
    Fault:
      description: Refused. Nothing has changed.
      content: {application/json: {schema: {type: object, properties: {fault_message: *text}}}}
  schemas:
    Migration:
      type: object
      properties:
        stage: {type: string, enum: [none, checking, copying, handing-over, post-copy, interrupted, done, failed]}
        incoming: {type: boolean}
        handed_over: {type: boolean}
        post_copy: {type: boolean}
        rounds: *count
        moved_bytes: *count
        left_bytes: *count
        cpu_percent: *count
        pause_us: *count
    InstanceInfo:
      type: object
      properties: {app_name: *text, id: *text, vmm_version: *text, state: {type: string, enum: [Not started, Running, Paused]}}
    Version:
      type: object
      properties: {firecracker_version: *text, kvmcore_version: *text}
    Action:
      type: object
      required: [action_type]
      properties: {action_type: {type: string, enum: [InstanceStart, FlushMetrics, SendCtrlAltDel]}}
    Machine:
      type: object
      properties:
        vcpu_count: {type: integer, minimum: 1, maximum: 255}
        mem_size_mib: {type: integer, minimum: 2, maximum: 4194304}
        track_dirty_pages: &flag {type: boolean}
        huge_pages: {type: string, enum: [None, Transparent, 2M]}
        smt: *flag
        cpu_template: {type: string, enum: [None, C3, T2, T2S, T2CL, T2A, V1N1]}
    BootSource:
      type: object
      required: [kernel_image_path]
      properties: {kernel_image_path: *text, initrd_path: &optional {type: string, nullable: true}, boot_args: *optional}
    Drive:
      type: object
      required: [drive_id, is_root_device]
      properties:
        drive_id: *id
        path_on_host: *optional
        socket: *optional
        rate_limiter: *limiter
        is_root_device: *flag
        is_read_only: *flag
        partuuid: *optional
        cache_type: {type: string, enum: [Unsafe, Writeback]}
        io_engine: {type: string, enum: [Sync, Async]}
    NetworkInterface:
      type: object
      required: [iface_id, host_dev_name]
      properties: {iface_id: *id, host_dev_name: *text, guest_mac: *optional, mtu: *count, rx_rate_limiter: *limiter, tx_rate_limiter: *limiter}
    TokenBucket:
      type: object
      nullable: true
      required: [size, refill_time]
      properties: {size: *count, refill_time: *count, one_time_burst: *count}
    RateLimiter:
      type: object
      nullable: true
      properties: {bandwidth: *bucket, ops: *bucket}
    MmdsConfig:
      type: object
      nullable: true
      required: [network_interfaces]
      properties: {network_interfaces: {type: array, items: *id}, version: {type: string, enum: [V1, V2]}, ipv4_address: *text, imds_compat: *flag}
    Pmem:
      type: object
      required: [id, path_on_host]
      properties: {id: *id, path_on_host: *text, root_device: *flag, read_only: *flag, rate_limiter: *limiter}
    CpuConfig:
      type: object
      properties:
        cpuid_modifiers:
          type: array
          items:
            type: object
            required: [leaf, subleaf]
            properties:
              leaf: *text
              subleaf: *text
              flags: *count
              modifiers: {type: array, items: {type: object, required: [register, bitmap], properties: {register: {type: string, enum: [eax, ebx, ecx, edx]}, bitmap: *text}}}
        msr_modifiers: &modifiers {type: array, items: {type: object, required: [addr, bitmap], properties: {addr: *text, bitmap: *text}}}
        reg_modifiers: *modifiers
        vcpu_features: {type: array, items: {type: object, required: [bitmap], properties: {index: *count, bitmap: *text}}}
        kvm_capabilities: {type: array, items: *text}
    Vsock:
      type: object
      nullable: true
      required: [guest_cid, uds_path]
      properties: {guest_cid: {type: integer, minimum: 3}, uds_path: *text}
    Balloon:
      type: object
      nullable: true
      required: [amount_mib, deflate_on_oom]
      properties: {amount_mib: *count, deflate_on_oom: *flag, free_page_reporting: *flag, free_page_hinting: *flag, stats_polling_interval_s: *count}
    Hotplug:
      type: object
      nullable: true
      required: [total_size_mib]
      properties: {total_size_mib: *count, block_size_mib: *count, slot_size_mib: *count}
    Logger:
      type: object
      properties:
        log_path: *text
        level: {type: string, enum: ["Off", Error, Warning, Info, Debug, Trace]}
        show_level: *flag
        show_log_origin: *flag
        module: *text
    Metrics:
      type: object
      required: [metrics_path]
      properties: {metrics_path: *text, emit_id: *flag, properties: {type: object, additionalProperties: *text}}
    OwnOptions:
      type: object
      properties:
        memory_limit_mib: {type: integer, minimum: 16, nullable: true}
        swap_dir: *text
        its: {type: string, enum: [kernel, user]}
        drives:
          type: array
          items:
            type: object
            required: [drive_id]
            properties:
              drive_id: *text
              overlay: {type: boolean}
              overlay_path: *text
              format: {type: string, enum: [detect, raw, qcow2]}
              backing_files: {type: boolean}
    ConfigFile:
      type: object
      required: [boot-source]
      properties:
        boot-source: {$ref: "#/components/schemas/BootSource"}
        machine-config: *machine
        drives: {type: array, items: {$ref: "#/components/schemas/Drive"}}
        network-interfaces: {type: array, items: {$ref: "#/components/schemas/NetworkInterface"}}
        vsock: {$ref: "#/components/schemas/Vsock"}
        entropy: *entropy
        mmds-config: {$ref: "#/components/schemas/MmdsConfig"}
        pmem: {type: array, items: {$ref: "#/components/schemas/Pmem"}}
        cpu-config: {oneOf: [*text, {$ref: "#/components/schemas/CpuConfig"}]}
        balloon: *balloon
        memory-hotplug: *hotplug
        logger: {$ref: "#/components/schemas/Logger"}
        metrics: {$ref: "#/components/schemas/Metrics"}
        kvmcore: {$ref: "#/components/schemas/OwnOptions"}
    Stats:
      type: object
      properties:
        memslots: &counters {type: object, additionalProperties: *count}
        pager: {type: object, properties: {fault_latency_log2_us: {type: array, items: *count}}, additionalProperties: *count}
        disks: {type: object, additionalProperties: *counters}
        its: *counters
        kvm: {type: object, properties: {vm: *counters, vcpus: *counters}}
