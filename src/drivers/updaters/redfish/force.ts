// Some BMCs take force not with an image, but as a setting of their update service, which stays until it is changed.
import type { Bmc } from './bmc.js';
import type { Layout } from './discover.js';
import { asJson } from './mutations.js';
import * as resource from './resources.js';
import { BmcError } from './transport.js';

/** Undefined if the BMC has no such setting. */
export async function readForce(bmc: Bmc, { vendor, updateService }: Layout): Promise<boolean | undefined> {
  if (vendor.force !== 'setting') return undefined;
  return (await bmc.read(updateService, resource.updateService)).HttpPushUriOptions.ForceUpdate;
}

/** Safe to repeat. It throws unless the BMC then shows the value. */
export async function setForce(bmc: Bmc, layout: Layout, ForceUpdate: boolean): Promise<void> {
  if ((await readForce(bmc, layout)) === ForceUpdate) return;
  const request = asJson({ HttpPushUriOptions: { ForceUpdate } }, { 'if-match': '*' });
  const reply = await bmc.change('PATCH', layout.updateService, request);
  if ((await readForce(bmc, layout)) === ForceUpdate) return;
  const mayPass = reply.status >= 500 || [409, 429].includes(reply.status);
  throw new BmcError(
    mayPass ? 'silent' : 'unfit',
    `HttpPushUriOptions.ForceUpdate cannot be set to ${ForceUpdate}: ${bmc.describe(reply)}`,
  );
}
