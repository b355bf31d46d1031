// One package's upload: what can be known of it before the drain, and what must be so when it is sent.
import { z } from 'zod';
import type { Package } from '../../../core/redfish/manifest.js';
import { partsOf, unknownParts, type InstalledPart } from '../../../core/redfish/parts.js';
import { needsRestart, parametersOf, restartsHost, rulesFor, waitsForRestart } from '../../../core/redfish/upload.js';
import type { Submission } from '../../../core/site/hardware.js';
import { messageOf } from '../../../core/text.js';
import type { Firmware, Leave } from '../updater.js';
import type { Bmc } from './bmc.js';
import type { Layout } from './discover.js';
import { readForce, setForce } from './force.js';
import type { CheckedImage } from './images.js';
import { readParts } from './inventory.js';
import { routeOf, sendImage } from './mutations.js';
import { findBackgroundCopy } from './reads.js';
import { findRunningUpdate } from './tasks.js';
import { BmcError } from './transport.js';

export class Upload {
  constructor(
    private readonly bmc: Bmc,
    private readonly layout: Layout,
    readonly one: Package,
    private readonly firmware: Firmware,
  ) {}

  get waitsForRestart(): boolean {
    return waitsForRestart(this.layout.vendor, this.one, this.layout.multipartPush ? 'push' : 'download');
  }

  /** Throws for whatever would stop it. */
  async check(image: CheckedImage, installed: readonly InstalledPart[]): Promise<void> {
    const { bmc, layout, one } = this;
    const { vendor } = layout;
    bmc.pathOf(routeOf(layout, one, image) === 'push' ? layout.multipartPush : (layout.simpleUpdate?.target ?? ''));
    const isWrittenAtStart = partsOf([one], installed, vendor).some(({ id }) => vendor.writtenAtStart?.test(id));
    if (isWrittenAtStart && this.waitsForRestart && !restartsHost(one)) throw new BmcError('unfit', needsRestart(one));
    for (const target of one.targets ?? []) {
      if (!(await this.#takes(target)))
        throw new BmcError('unfit', `its BMC has no target ${bmc.show(target)}, which ${one.file} names`);
    }
  }

  /** The BMC's setting for force, if it has one and this upload needs the other value. */
  async forceToUndo(): Promise<boolean | undefined> {
    const found = await readForce(this.bmc, this.layout);
    return found === (this.firmware.force || this.one.parameters?.ForceUpdate === true) ? undefined : found;
  }

  /** It throws only if it has not sent the image. */
  async send(image: CheckedImage, leave: Leave): Promise<Submission> {
    const { bmc, layout, one } = this;
    const running = await findRunningUpdate(bmc, layout);
    if (running) return { kind: 'busy', error: `its BMC is busy with ${running}` };
    const copier = await findBackgroundCopy(bmc, layout);
    if (copier) return { kind: 'busy', error: `${bmc.show(copier)} is still copying the last image` };
    const parameters = await this.#parameters();
    const undo = await this.forceToUndo();
    await leave(bmc.access.node);
    let isFollowed = false;
    try {
      if (undo !== undefined) await setForce(bmc, layout, !undo);
      const sent = await sendImage(bmc, layout, one, image, parameters, this.firmware.accessToken).catch(
        (error: unknown): Submission => ({
          kind: 'unknown',
          error: messageOf(error),
        }),
      );
      isFollowed = ['started', 'done', 'unknown'].includes(sent.kind);
      return sent;
    } finally {
      // The follower of a step undoes the setting, when the BMC no longer needs it.
      if (undo !== undefined && !isFollowed) await setForce(bmc, layout, undo).catch(() => undefined);
    }
  }

  async #parameters(): Promise<object> {
    const { bmc, layout, one } = this;
    const { vendor } = layout;
    const installed = await readParts(bmc, layout, [one]);
    // The parts choose the target, and the flags that keep the BMC's accounts.
    if (vendor.partRules && unknownParts([one], installed, vendor).length > 0)
      throw new BmcError('silent', `its BMC does not list the parts of ${one.file} now`);
    const parts = partsOf([one], installed, vendor);
    const rules = [];
    for (const rule of rulesFor(vendor, one, parts))
      if (!rule.target || (await this.#takes(rule.target))) rules.push(rule);
    return parametersOf(vendor, one, parts, rules, this.firmware.force);
  }

  async #takes(target: string): Promise<boolean> {
    return !this.layout.vendor.checksTargets || (await this.bmc.readIfThere(target, z.unknown())) !== undefined;
  }
}
