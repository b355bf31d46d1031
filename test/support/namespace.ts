import { connect } from '../../src/client/index.js';
import { operatorOf } from './operator.js';
import { serve } from './running.js';

/** A second mnme on the site of a stack, under another namespace or on another Temporal server. */
export async function serveAgain(site, { temporal = site.server.address, namespace = 'default' }) {
  const service = await serve(site.siteFile, temporal, { args: ['--namespace', namespace] });
  const api = connect({ address: service.address });
  return {
    api,
    ...operatorOf(api),
    where: ['--site', site.siteFile, '--temporal', temporal, '--namespace', namespace],
    stop: () => (api.close(), service.stop()),
  };
}
