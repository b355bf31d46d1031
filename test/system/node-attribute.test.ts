import proto from '@temporalio/proto';
import { expect, onTestFinished, test } from 'vitest';
import { mnme } from '../support/cli.js';
import { startStack } from '../support/stack.js';

test('a namespace with no room for MnmeNodes still runs work, and the doctor says what is missing', async () => {
  const searchAttributes = {
    TheSitesOwn: proto.temporal.api.enums.v1.IndexedValueType.INDEXED_VALUE_TYPE_KEYWORD_LIST,
  };
  const site = await startStack({
    before: ({ temporal }) =>
      temporal.connection.operatorService.addSearchAttributes({ namespace: 'default', searchAttributes }),
  });
  onTestFinished(site.stop);
  await site.until(await site.schedule(site.nextRack().trays[1]), 'Completed');
  const { stdout } = await mnme(['doctor', '--site', site.siteFile, '--temporal', site.server.address]);
  expect(stdout).toMatch(/^warning +search attributes +without MnmeNodes/m);
});
