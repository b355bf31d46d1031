import { writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { readSiteFile } from '../../src/config/site-file.js';
import { openSite } from '../../src/server/open-site.js';
import { scratchDir } from '../support/scratch.js';
import { simulatedRank } from './simulated-rank.js';

function siteWith(nodes, config = 'absent.json') {
  const file = join(scratchDir(), 'site.yaml');
  const guards = [{ kind: 'mesh', config, nodes }];
  const rms = { address: '127.0.0.1:1', insecure: true };
  writeFileSync(file, JSON.stringify({ inventory: { file: resolve('examples/nodes.csv') }, rms, guards }));
  const site = openSite(readSiteFile(file));
  onTestFinished(site.close);
  return site;
}

const RANKS = ['r1-t1', 'r1-t3', 'r2-t1', 'r3-t1'];

test("a mesh's nodes form a shared-fate group, and its files are read only for work on them", async () => {
  const { inventory, guards } = siteWith(RANKS);
  const topology = await inventory.topology();
  expect(topology.groups.get('mesh-of-r1-t1').map(({ id }) => id)).toEqual(RANKS);
  expect(await inventory.topology()).toBe(topology);
  expect(await guards[0].status('a', [{ id: 'r1-t2' }])).toEqual([]);
  await expect(guards[0].status('a', [{ id: 'r1-t1' }])).rejects.toThrow('absent.json');
});

test('a mesh with a repeated or an unknown node is refused', async () => {
  expect(() => siteWith(RANKS.with(3, 'r1-t1'))).toThrow(
    'guards[0].nodes: expected a list of 2 to 64 different node ids',
  );
  await expect(siteWith(RANKS.with(3, 'r3-t01')).inventory.topology()).rejects.toThrow('r3-t01, which the inventory');
});

test('a guard that names fewer nodes than its mesh has ranks answers for none of them', async () => {
  const { guards } = siteWith(RANKS.slice(0, 2), simulatedRank(scratchDir()).host.spec.config);
  await expect(guards[0].status('a', [{ id: 'r1-t1' }])).rejects.toThrow('has 4 ranks, and its guard names 2 nodes');
});
