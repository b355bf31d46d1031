// What each BMC is, and what can be done with it. It only reads, and tries each login once.
import pMap from 'p-map';
import { ACTIVATIONS, type Activation } from '../../../core/redfish/manifest.js';
import { isSpare, stableId } from '../../../core/redfish/parts.js';
import type { SiteNode } from '../../../core/site/node.js';
import { messageOf } from '../../../core/text.js';
import { Connections, type ConnectionOptions } from './connections.js';
import { discover, type Layout } from './discover.js';
import { readAllParts } from './inventory.js';
import { resetRequest, type Reset } from './mutations.js';
import { readCertificate } from './transport.js';
import { BMCS_AT_ONCE } from './updater.js';

export interface BmcKind {
  vendor: string;
  model?: string;
  /** `private`: only its vendor's own form, which mnme does not use. */
  upload: 'push' | 'download' | 'private' | 'none';
  maxImageBytes?: number;
  activations: Activation[];
  nodes: SiteNode[];
  /** Those of the first node, as ids and versions, or why they cannot be read. */
  parts: [string, string][] | string;
}

export interface Survey {
  kinds: BmcKind[];
  /** Certificates that neither a pin nor an authority vouches for. */
  unvouched: { node: SiteNode; sha256: string }[];
  unread: { node: SiteNode; error: string }[];
}

const RESETS: Record<Activation, Reset[]> = {
  none: [],
  'bmc-reset': ['bmc-reset'],
  'power-cycle': ['off', 'on'],
  'aux-cycle': ['off', 'aux-cycle', 'on'],
};

export async function surveyBmcs(options: ConnectionOptions, nodes: readonly SiteNode[]): Promise<Survey> {
  const connections = new Connections(options);
  const kinds = new Map<string, BmcKind>();
  const survey: Omit<Survey, 'kinds'> = { unvouched: [], unread: [] };

  const visit = async (node: SiteNode): Promise<void> => {
    const bmc = connections.open(node);
    const { sha256, isTrusted } = await readCertificate(node, connections.trust());
    if (!isTrusted && !node.bmcSha256) {
      survey.unvouched.push({ node, sha256 });
      if (!options.acceptAnyCertificate) return;
    }
    const layout = await discover(bmc);
    const found = {
      ...abilitiesOf(layout),
      vendor: bmc.show(layout.vendor.name),
      model: layout.model && bmc.show(layout.model),
    };
    const key = JSON.stringify(found);
    if (kinds.get(key)?.nodes.push(node)) return;
    const kind: BmcKind = { ...found, nodes: [node], parts: [] };
    kinds.set(key, kind);
    kind.parts = await readAllParts(bmc, layout).then(
      (parts) =>
        parts
          .filter((part) => !isSpare(part, layout.vendor))
          .map(({ id, version }) => [bmc.show(stableId(id, layout.vendor)), bmc.show(version)]),
      messageOf,
    );
  };
  await pMap(
    nodes,
    (node) => visit(node).catch((error) => void survey.unread.push({ node, error: messageOf(error) })),
    { concurrency: BMCS_AT_ONCE },
  );
  return { ...survey, kinds: [...kinds.values()] };
}

function abilitiesOf(layout: Layout): Pick<BmcKind, 'upload' | 'maxImageBytes' | 'activations'> {
  const { updatesEnabled, multipartPush, simpleUpdate, privatePush, maxImageBytes } = layout;
  const offers = (reset: Reset): boolean => {
    try {
      return resetRequest(layout, reset).target !== '';
    } catch {
      return false;
    }
  };
  const route = multipartPush ? 'push' : simpleUpdate ? 'download' : privatePush ? 'private' : 'none';
  const activations = ACTIVATIONS.filter((activation) => RESETS[activation].every(offers));
  return { upload: updatesEnabled ? route : 'none', maxImageBytes, activations };
}
