openapi: 3.0.3
info:
  title: kvmcore
  version: 0.1.0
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
      summary: After the start, gives a disk another image, or the same one at its present size.
      requestBody: {content: {application/json: {schema: {type: object, required: [drive_id], properties: {drive_id: *id, path_on_host: &text {type: string}}}}}}
      responses: *done
  /network-interfaces/{iface_id}:
    parameters: [{name: iface_id, in: path, required: true, schema: *id}]
    put:
      summary: Before the start, adds or replaces a card on a tap.
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/NetworkInterface"}}}}
      responses: *done
  /vsock:
    put:
      summary: Before the start, adds the vsock device.
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Vsock"}}}}
      responses: *done
  /entropy:
    put:
      summary: Before the start, adds the entropy device.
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
        smt: {type: boolean, enum: [false]}
    BootSource:
      type: object
      required: [kernel_image_path]
      properties: {kernel_image_path: *text, initrd_path: &optional {type: string, nullable: true}, boot_args: *optional}
    Drive:
      type: object
      required: [drive_id, is_root_device, path_on_host]
      properties:
        drive_id: *id
        path_on_host: *text
        is_root_device: *flag
        is_read_only: *flag
        partuuid: *optional
        cache_type: {type: string, enum: [Unsafe, Writeback]}
        io_engine: {type: string, enum: [Sync, Async]}
    NetworkInterface:
      type: object
      required: [iface_id, host_dev_name]
      properties: {iface_id: *id, host_dev_name: *text, guest_mac: *optional}
    Vsock:
      type: object
      nullable: true
      required: [guest_cid, uds_path]
      properties: {guest_cid: {type: integer, minimum: 3}, uds_path: *text}
    Balloon:
      type: object
      nullable: true
      required: [amount_mib, deflate_on_oom]
      properties: {amount_mib: *count, deflate_on_oom: *flag, free_page_reporting: *flag, stats_polling_interval_s: *count}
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
        entropy: {type: object, nullable: true}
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
