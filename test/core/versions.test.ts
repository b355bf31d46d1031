import { expect, test } from 'vitest';
import { observeFirmware, observeNvos } from '../../src/core/operation/change-outcome.js';
import { wouldOverwrite } from '../../src/core/request/overwrite.js';
import { isProvablyNewer, orderOf } from '../../src/core/site/versions.js';
import { manifestFor } from '../../src/sim/site.js';

const observe = (installed, wanted, isForced = false) =>
  observeFirmware([{ component: 'GPU', installed, wanted, status: 'mismatched' }], isForced);

test.for([
  // Decimal.
  ['2.9', '2.10'],
  ['6.00.30.00', '7.10.30.00'],
  ['2.7.9', '2.07.19'],
  ['1.3082.0', '1.3082.0.1'],
  ['03', '12'],
  ['01300524', '01300601'],
  ['v1.9', '1.10'],
  // Hexadecimal.
  ['96.00.74.00.01', '96.00.A6.00.01'],
  ['96.00.89.00.01', '96.00.9f.00.01'],
  ['97.00.6C.00.03', '97.00.72.00.00'],
  ['00.1D.9C', '00.2A.2B'],
  ['1.7.10', '1.7.5F'],
  ['0.1C', '0.20'],
  ['F5.11.CA', 'F5.11.CB'],
  ['12', '3F'],
  ['0x9', '0x11'],
  ['0x00 0x0b 0x03 0x04', '0x00 0x10 0x01 0x0f'],
  ['3.50 0x800016DC', '3.50 0x8000A000'],
  ['3.50 0x800016DC', '4.00 0x80000001'],
  // With a label or an ending.
  ['GB200Nvl-24.12-8', 'GB200Nvl-25.01-3'],
  ['GB200Nvl-25.01-9', 'gb200nvl-25.01-10'],
  ['GB200Nvl-25.06-9', 'GB200Nvl-25.06-A'],
  ['HGX-22.10-1-rc9', 'HGX-22.10-1-rc57'],
  ['HGX-22.10-1-rc57', 'HGX-22.10-1'],
  ['2.0.0', '2.0.1-rc1'],
  ['2.0-5', '2.0.1-1'],
  ['00.02.0150.0000_n00', '01.03.0262.0000_n04'],
  ['01.03.0262.0000_n03', '01.03.0262.0000_n04'],
  ['G520.0200.00.05', 'G520.0201.00.03'],
  ['iLO 5 v2.72', 'iLO 5 v3.04'],
  ['11.2.0 Build 9', '11.2.0 Build 44'],
  ['buildbrain-gcid-38635631', 'buildbrain-gcid-39281046'],
  // With a revision.
  ['1.0', '1.0b'],
  ['1.0b', '1.0c'],
  ['1.4a', '1.5'],
  // Codes.
  ['4301A56', '4301A70'],
  ['HPG0', 'HPG3'],
  ['HPG9', 'HPGA'],
  ['MPK7625Q', 'MPK7725Q'],
  ['GDC5602Q', 'GDC5A02Q'],
  ['A05', 'A10'],
  // With a date, which counts only where the number does not tell.
  ['2.72 Sep 04 2022', '3.04 Apr 17 2024'],
  ['2.99 Sep 04, 2024', '3.04 Apr 17, 2024'],
  ['2.72 Sep 04 2022', '2.72 Apr 17 2024'],
  ['2.72', '3.04 Apr 17 2024'],
  ['A42 v2.60 (08/11/2022)', 'A42 v2.80 (07/31/2023)'],
  ['BIOS Date: 08/04/2023 Ver 1.4', 'BIOS Date: 01/09/2024 Ver 2.1'],
  ['BIOS Date: 12/04/2023 Ver 1.9b', 'BIOS Date: 01/09/2024 Ver 1.10'],
  ['12/04/2023', '01/09/2024'],
  ['2023-12-04', '2024-01-09'],
])('%j is older than %j, so only force goes back to it', ([older, newer]) => {
  expect([isProvablyNewer(newer, older), isProvablyNewer(older, newer)]).toEqual([true, false]);
  expect(observe(newer, older).newer).toContain(`${newer}, which is newer than ${older}`);
  expect([observe(older, newer).newer, observe(newer, older, true).newer]).toEqual([undefined, undefined]);
  expect([orderOf(older, newer), observe(older, newer).unordered]).toEqual(['older', undefined]);
});

test.for([
  ['NA', '1.0'],
  ['Not Present', '1.0'],
  ['NA', 'Not Present'],
  ['', '1.0'],
  ['', '03'],
  ['A05', '1.0.0'],
  ['23.11.20', 'HGX-22.10-1-rc57'],
  ['GB200Nvl-25.01-3', 'GB300Nvl-24.12-8'],
  ['A42 v2.60 (08/11/2022)', 'U46 v1.80 (07/31/2023)'],
  ['1.0', '1.0-fix'],
  ['1.9b', '1.10'],
  ['1.0-a1b2c3d', '1.0-f00ba12'],
  ['MPK7625Q', 'GDC5602Q'],
  ['stable', 'latest'],
  ['1.'.repeat(600), '2.0'],
])('%j and %j have no order, which is said unless the flash is forced', ([a, b]) => {
  expect([orderOf(a, b), orderOf(b, a)]).toEqual([undefined, undefined]);
  expect([Boolean(observe(a, b).unordered), observe(a, b, true).unordered]).toEqual([true, undefined]);
});

test('two builds of NVOS without a number are not the same', () =>
  expect(observeNvos('unknown', 'latest').matches).toBe('no'));

test.for([
  ['2.0', '2.0.0', 'same'],
  [' 2.07.19', '2.7.19', 'same'],
  ['97.00.6C.00.03,97.00.72.00.00', '97.00.6C.00.03', 'newer'],
  ['97.00.6C.00.03, 97.00.72.00.00', '97.00.72.00.00', 'older'],
  ['NA,1.0', '2.0', undefined],
  ['NA,3.0', '2.0', 'newer'],
])('%j against %j is %s', ([installed, wanted, order]) => expect(orderOf(installed, wanted)).toBe(order));

test.for([
  ['96.00.74.00.01', '96.00.A6.00.01', false],
  ['1.0.0', '2.0.0', false],
  ['A05', '2.0.0', true],
])('a waiting request for %s overwrites a later one for %s: %s', ([waiting, later, overwrites]) => {
  const work = (version) => ({ firmware: { manifest: manifestFor(version) } });
  expect(wouldOverwrite(work(waiting), work(later))).toBe(overwrites);
});
