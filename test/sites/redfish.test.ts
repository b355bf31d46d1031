// The simulated BMCs, as Debian's own Redfish clients see them, and the manual's example as a user runs it.
import { execFile } from 'node:child_process';
import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect, onTestFinished, test } from 'vitest';
import { startEmbeddedTemporal } from '../../src/server/dev/embedded-temporal.js';
import { DIALECTS } from '../../src/sim/redfish/shapes.js';
import { startSimulatedSite } from '../../src/sim/site.js';
import { addBmc, doneTo, PASSWORD } from '../redfish/support.js';
import { mnme } from '../support/cli.js';
import { launch, serve } from '../support/running.js';
import { scratchDir } from '../support/scratch.js';

const run = async (program, ...args) =>
  (await promisify(execFile)(program, args, { env: { PATH: process.env.PATH } })).stdout;

const SUSHY = `
import sys, sushy
root = sushy.Sushy(sys.argv[1], username="root", password=sys.argv[2], verify=False)
system = root.get_system(sys.argv[3])
parts = root.get_update_service().firmware_inventory.get_members()
print(system.power_state.value, root.get_manager().firmware_version, parts[0].version)
system.reset_system(sushy.ResetType.ON)
system.refresh()
print(system.power_state.value)
`;

test.concurrent.for(DIALECTS)(
  'redfishtool and sushy read a BMC in the shape of %s, and reset its host',
  async (shape, { onTestFinished }) => {
    const sim = await startSimulatedSite({ racks: 0 });
    onTestFinished(sim.close);
    const { port, machine } = await addBmc(sim, 'server', shape);
    const tool = [
      'redfishtool',
      '-r',
      `127.0.0.1:${port}`,
      '-u',
      'root',
      '-p',
      PASSWORD,
      '-S',
      'Always',
      'Systems',
      '-I',
      machine.system.Id,
    ];
    expect(JSON.parse(await run(...tool))).toMatchObject({ PowerState: 'On', Id: machine.system.Id });
    await run(...tool, 'reset', 'GracefulShutdown');
    const seen = await run(
      '/usr/bin/python3',
      '-c',
      SUSHY,
      `https://127.0.0.1:${port}`,
      PASSWORD,
      machine.system['@odata.id'],
    );
    expect([seen, doneTo(sim, machine.node)]).toEqual(['Off 1.0.0 1.0.0\nOn\n', 'power-off power-on']);
  },
);

test("a site without RMS runs the commands of the manual's first section", { timeout: 180_000 }, async () => {
  const dir = scratchDir();
  cpSync('examples', join(dir, 'examples'), { recursive: true });
  const sim = await launch(
    ['sim', '--bmcs', '4', '--bmc-port', '0', '--rms-port', '0', '--nico-port', '0', '--json'],
    /^\{.*\n/,
  );
  onTestFinished(async () => void (await sim.stop()));
  const { bmcs } = JSON.parse(sim.found[0]);
  const inventory = join(dir, 'examples/redfish/nodes.csv');
  writeFileSync(
    inventory,
    readFileSync(inventory, 'utf8').replace(/844(\d)/g, (_, n) => bmcs[n - 1].address.split(':')[1]),
  );
  const temporal = await startEmbeddedTemporal({ dataDir: dir });
  onTestFinished(() => temporal.stop());
  const options = { cwd: dir, env: { BMC_PASSWORD: PASSWORD } };
  const served = await serve('examples/redfish/site.yaml', temporal.address, options);
  onTestFinished(async () => void (await served.stop()));

  const [, block] = /```sh\n([^]*?)```/.exec(readFileSync('docs/redfish.md', 'utf8'));
  const commands = [...block.matchAll(/^mnme ((?!sim|dev)[^#\n]*)/gm)].map(([, line]) => line.trim().split(/ +/));
  expect(commands.map(([name]) => name)).toEqual(['doctor', 'plan', 'rollout', 'drift', 'schedule']);
  const doctor = async () => (await mnme([...commands[0], '--json'], options)).stdout;
  expect(await doctor()).toMatch(
    new RegExp(`BMCs of Dell SIM-D8[^}]*multipart push[^}]*BMC = 1.0.0[^]*${bmcs[0].sha256}`),
  );
  const before = await mnme(['drift', '--api', served.address], options);
  expect([before.code, before.stdout]).toEqual([
    1,
    expect.stringMatching(/drifted +3 +compute +BMC, BIOS 1.0.0 → 2.0.0 +gpu-\[1-3\]/),
  ]);
  for (const command of commands) {
    const { code, stdout, stderr } = await mnme(
      command[0] === 'doctor' ? command : [...command, '--api', served.address],
      options,
    );
    expect(code, stdout + stderr).toBe(0);
  }
  expect((await doctor()).match(/BMC = 2.0.0, BIOS = 2.0.0/g)).toHaveLength(4);
});
