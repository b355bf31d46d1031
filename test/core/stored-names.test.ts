import { expect, test } from 'vitest';
import { fromStored, INPUT_NAMES, toStored } from '../../src/core/stored-names.js';

test("an activity's input is stored under the old names, and read under today's", () => {
  const untouched = { work: { where: { ticket: 'a label', ref: 'another' } } };
  const today = [{ ref: { id: 'a' }, details: untouched, watches: [{ trail: { snapshot: 's' } }, {}] }, 'text', null];
  const stored = [{ ticket: { id: 'a' }, brief: untouched, watches: [{ trail: { baseline: 's' } }, {}] }, 'text', null];
  expect(toStored(today, INPUT_NAMES)).toEqual(stored);
  expect(fromStored(stored, INPUT_NAMES)).toEqual(today);
});

test('a field that would come back under another name is not stored', () => {
  expect(() => toStored({ ticket: 1 }, INPUT_NAMES)).toThrow('"ticket" is the stored name of "ref"');
});
