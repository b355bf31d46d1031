import { findTemporalCli } from '../../src/server/dev/temporal-cli.js';
import './state-folder.js';

/** A first run may have to install the Temporal CLI, which no test's time limit should have to cover. */
export default async function setup() {
  await findTemporalCli();
}
