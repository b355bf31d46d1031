# Flashes a tray's NICs from /opt/firmware/nic-VERSION.bin. It has not run on a real NIC.
#   install: [./playbook, nic.yml]
#   version: [./on-host, 'cat /sys/class/infiniband/*/fw_ver | sort -u | paste -sd,']
- hosts: all
  gather_facts: false
  tasks:
    - name: Flash the NICs
      ansible.builtin.command:
        argv: [sudo, -n, mlxfwmanager, --update, --force, --yes, --image-file, '/opt/firmware/nic-{{ version }}.bin']
      register: flash
      # It also exits with 0 when it has done nothing.
      failed_when: flash.rc != 0 or 'Restart needed' not in flash.stdout
