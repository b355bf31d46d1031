import { expect, test } from 'vitest';
import { costToCsv } from '../../src/cli/views/cost.js';
import { searchNodes } from '../../src/core/site/search.js';
import { indexTopology } from '../../src/core/site/topology.js';

const node = (id, hostname, rack) => ({ id, hostname, rack, kind: 'compute', groups: [] });
const site = indexTopology([
  node('a', 'gpu-r1-01', 'r1'),
  node('b', 'gpu-r10-01.example.com', 'r10'),
  node('fm100htabcdefghijk', undefined, 'x'),
]);

test.for([
  ['r1', 'a'],
  ['gpu-r1', 'a'],
  ['GPU-R1-01.example.com.', 'a'],
  ['gpu-r10-01', 'b'],
  ['fm100htabcdefg…', 'fm100htabcdefghijk'],
  ['gpu', 'a,b'],
  ['r2', ''],
])('a search for %s finds %s', ([name, ids]) =>
  expect(
    searchNodes(site, name)
      .map(({ id }) => id)
      .join(),
  ).toBe(ids),
);

test('a label that looks like a formula stays text in CSV', () => {
  const groups = [{ name: '=HYPERLINK("x"),1', operations: 1, trays: 2, gpuHours: 3, heldGpuHours: 0 }];
  expect(costToCsv({ groups }, 'rack').split('\n')[1]).toMatch(/^"'=HYPERLINK\(""x""\),1",.*,1,2,3.000,0.000$/);
});
