# A starting set of rules, after NVIDIA's catalogue of XIDs. Copy it into the site file, which must also have checks.
# It only observes. Watch "mnme remediation" for a week, and then remove observeOnly.
#
# It reads three sources: the reasons of NHC's drains, NVSentinel's node conditions, which the kubernetes guard must
# list under `conditions`, and alerts from dcgm-exporter whose summary says "XID {{ $labels.xid }}".
# NVSentinel writes an XID as "ErrorCode:79". The first rule that fits a symptom is the symptom's rule.
remediation:
  observeOnly: true
  rules:
    - name: off-the-bus
      when: { reason: [XID 79, ErrorCode 79, fallen off the bus, Node Reboot Required] }
      try: [restart, hard-restart]
      ignoreWindows: true
    - name: fallen-off
      when: { alert: SysLogsGPUFallenOff }
      try: [restart, hard-restart]
      ignoreWindows: true

    # The catalogue asks for a reset of the GPU. A site that has a program for it puts { run: [./reset-gpus] } first.
    - name: memory
      when: { reason: [XID 48, ErrorCode 48, XID 64, ErrorCode 64, XID 95, ErrorCode 95] }
      try: [restart]
    - name: gpu-firmware
      when: { reason: [XID 119, ErrorCode 119, XID 120, ErrorCode 120] }
      try: [restart, hard-restart]
    - name: gpu-stuck
      when:
        reason:
          [
            XID 46,
            ErrorCode 46,
            XID 62,
            ErrorCode 62,
            XID 109,
            ErrorCode 109,
            XID 140,
            ErrorCode 140,
            XID 143,
            ErrorCode 143,
          ]
      try: [restart, hard-restart]

    # For XIDs 74 and 144 to 150 the number alone decides nothing, so only another's verdict counts.
    - name: reset-advised
      when:
        reason: [GPU Reset Required, Drain and Reset, Recommended Action COMPONENT_RESET, Recommended Action RESTART_BM]
      try: [restart]

    # These are a job's own errors, or follow from another XID. They come after the others, as a message may have both.
    - name: the-jobs-own
      when:
        reason:
          [XID 13, ErrorCode 13, XID 31, ErrorCode 31, XID 43, ErrorCode 43, XID 45, ErrorCode 45, XID 94, ErrorCode 94]
      try: []
    - name: row-remapped
      when: { reason: [XID 63, ErrorCode 63] }
      try: []

    - name: gpu-watch
      when: { alert: [GpuMemWatch, GpuDriverWatch, GpuPcieWatch] }
      try: [restart]
    - name: stuck-job
      when: { reason: Kill task failed }
      try: [restart, hard-restart]
