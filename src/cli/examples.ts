import type { Command } from 'commander';

/** The arguments of each command's examples, by its name after `mnme`. */
export const EXAMPLES: Record<string, string[]> = {
  demo: [''],
  dev: ['', '--site site.yaml'],
  sim: ['--racks 4'],
  rehearse: ['--site site.yaml --jobs jobs.txt --saturate'],
  plan: ['nvsw-r1-01 --firmware firmware.json', '--rollout --all-racks --firmware default'],
  schedule: ["'gpu-r1-[01-04]' --firmware firmware.json --watch", 'nvsw-r1-01 --nvos default --drain patient'],
  rollout: [
    '--all-racks --firmware default --drain patient --soak 2h',
    '--changed-by 36e8 --firmware earlier.json --force-update',
  ],
  'rollout list': [''],
  'rollout status': ['36e8'],
  'rollout pause': ['36e8 --reason "a launch" --give-back'],
  'rollout resume': ['36e8'],
  'rollout abort': ['36e8 --reason "the wrong image"'],
  take: ['nvsw-r1-01 --for 2h --reason "swap cable 7" --wait'],
  extend: ['36e8 --for 1h'],
  'give-back': ['36e8'],
  fleet: ['', '--rack r1'],
  list: ['--state Held', '--node gpu-r1-06'],
  status: ['36e8'],
  watch: ['36e8'],
  report: ['36e8', '--since 30d --by customer'],
  nodes: ['--site site.yaml --where kind=switch'],
  drift: ['', '--rack r1 --firmware next.json'],
  remediation: ['', '--since 30d'],
  'remediation resume': ['--reason "the faults are real"'],
  retire: ['gpu-r1-07 --reason "RMA 4711"'],
  reinstate: ['gpu-r1-07'],
  node: ['gpu-r1-07'],
  login: ['--issuer https://login.example.com'],
  baseline: [''],
  'baseline resume': ['--reason "the image was not to blame"'],
  audit: ['--since 7d'],
  cancel: ['36e8'],
  abort: ['36e8 --reason "the wrong image"'],
  retry: ['36e8 --reason "reseated the cable"'],
  'force-release': ['36e8 --node gpu-r1-06 --reason "replaced the tray"'],
  pause: ['--reason "a cooling fault" --give-back'],
  resume: [''],
  'drop-check': ['burn-in --reason "it has been replaced by nccl"'],
  init: ['--inventory devices.csv --topology /etc/slurm/topology.conf'],
  serve: ['--site site.yaml --temporal 127.0.0.1:7233 --web 127.0.0.1:7080'],
  doctor: ['--site site.yaml --temporal 127.0.0.1:7233'],
  unmark: ['36e80974-edd5-573e-96d0-f99b30ff052b --site site.yaml --temporal 127.0.0.1:7233'],
  'mesh init': ['--ranks 10.20.0.11,10.20.0.12 --unit vllm.service'],
  'mesh run': ['--config /etc/mnme/mesh.json'],
  'mesh check': [''],
  'mesh status': [''],
  'mesh gate': ['--timeout 120'],
  'mesh start': [''],
  'mesh stop': [''],
  'mesh expect-outage': ['--for 20m --reason "a switch upgrade"', '--cancel'],
  'mesh recover': [''],
  'mesh release': ['--operation 36e80974-edd5-573e-96d0-f99b30ff052b'],
  'mesh cleanup': [''],
  'mesh demo': [''],
};

export function addExamples(parent: Command, path: readonly string[] = []): void {
  for (const command of parent.commands) {
    const names = [...path, command.name()];
    const lines = EXAMPLES[names.join(' ')]?.map((args) => `  mnme ${names.join(' ')} ${args}`.trimEnd());
    if (lines) command.addHelpText('after', ['', 'Examples:', ...lines].join('\n'));
    addExamples(command, names);
  }
}
