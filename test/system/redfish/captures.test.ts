// Updates the BMC of each capture in a folder, which is not part of the repository:
//   MNME_REDFISH_CAPTURES=FOLDER npm run test:system -- captures
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { follow, membersOf, pathOf, readCapture } from '../../../src/sim/redfish/tree.js';
import { doneTo, install, packageIn, redfishSite, serveFolder } from '../../redfish/support.js';
import { startStack } from '../../support/stack.js';

const folder = process.env.MNME_REDFISH_CAPTURES;

test.runIf(folder)('the BMC of each capture is updated with one upload', async () => {
  const files = readdirSync(folder).filter((name) => name.endsWith('.json'));
  expect(files).not.toEqual([]);
  const bmcs = new Map();
  const site = await startStack({
    sim: {
      racks: 1,
      shape: { trays: files.length, switches: 0, shelves: 0 },
      durations: { flash: 300, activation: 100 },
    },
    site: async (parts) => ({
      ...(await redfishSite(parts, bmcs, ({ serial }) => readCapture(join(folder, files[serial - 1])))),
      rms: undefined,
    }),
  });
  onTestFinished(site.stop);
  const images = join(site.dir, 'images');
  const { url, close } = await serveFolder(images);
  onTestFinished(close);

  const update = async (node) => {
    const { tree, manager, dialect } = bmcs.get(node.id).machine;
    const parts = membersOf(tree, follow(tree, 'UpdateService', 'FirmwareInventory'));
    const own =
      tree[pathOf(manager.Links?.ActiveSoftwareImage)] ??
      parts.find(({ Id, Name }) => /BMC|iLO/.test(Id + Name) && !/HGX|ERoT/.test(Id));
    const one = packageIn(images, { [own.Id]: '99.1' }, ['dell', 'hpe'].includes(dialect) ? 'none' : 'bmc-reset');
    await site.until(await site.schedule(node, [install({ ...one, url: `${url}/${one.file}` })]), 'Completed');
    expect([own.Version, doneTo(site.sim, node)]).toEqual([
      '99.1',
      one.activate === 'none' ? 'firmware' : 'firmware bmc-reset',
    ]);
  };
  await Promise.all(site.sim.rack('r1').trays.map(update));
});
