import { expect, test } from 'vitest';
import { expandHostList } from '../src/core/site/hostlist.js';

test.each([
  ['gpu-1', 'gpu-1'],
  ['gpu-r1-[08-10]', 'gpu-r1-08 gpu-r1-09 gpu-r1-10'],
  ['n[9-11,007]', 'n9 n10 n11 n007'],
  ['r[1-2]-t[1,3].hall,login', 'r1-t1.hall r1-t3.hall r2-t1.hall r2-t3.hall login'],
  ['a, b,,a n[1,1]', 'a b n1'],
])('%s', (list, names) => {
  expect(expandHostList(list)).toEqual(names.split(' '));
});

test.each([
  ['n[1-3', 'unmatched or nested bracket'],
  ['n[[1]]', 'unmatched or nested bracket'],
  ['n[]', 'where a number or a range'],
  ['n[a-c]', 'has "a-c" where a number or a range'],
  ['n[3-1]', 'runs backwards'],
  ['n[1-999999999999999]', 'more than 100000 hosts'],
  ['n[1-1000][1-1000]', 'more than 100000 hosts'],
  ['n[1-100000],one-more', 'more than 100000 hosts'],
  [`${'n'.repeat(253)}[1]`, 'longer than 253 characters'],
])('%s is refused', (list, message) => {
  expect(() => expandHostList(list)).toThrow(message);
});

test('the limit itself is allowed', () => {
  expect(expandHostList('r[1-1000]-t[1-100]')).toHaveLength(100_000);
});
