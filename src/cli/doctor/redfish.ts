// Checks of the servers that are updated through their own BMCs.
import type { SiteFile } from '../../config/site-file.js';
import { parseRedfishManifest } from '../../core/redfish/manifest.js';
import type { SiteNode } from '../../core/site/node.js';
import { count } from '../../core/text.js';
import { Images } from '../../drivers/updaters/redfish/images.js';
import { surveyBmcs, type BmcKind } from '../../drivers/updaters/redfish/survey.js';
import { redfishOptionsOf } from '../../server/open-updater.js';
import { failure, namesOf, ok, warning, type Finding, type Verdict } from './finding.js';

const UPLOADS: Record<BmcKind['upload'], string> = {
  push: 'takes images by multipart push',
  download: 'can only download images, so each package needs a url',
  private: "takes images only by its vendor's own form, so mnme cannot update it",
  none: 'takes no images, so mnme cannot update it',
};

export async function checkBmcs(file: SiteFile, servers: readonly SiteNode[]): Promise<Finding[]> {
  const options = redfishOptionsOf(file);
  if (servers.length === 0) {
    return options
      ? [{ check: 'BMCs', ...warning('no node uses Redfish', 'set its updater to redfish in the inventory') }]
      : [];
  }
  if (!options)
    return [{ check: 'BMCs', ...failure(`${namesOf(servers)} use Redfish`, 'add redfish to the site file') }];

  const { kinds, unvouched, unread } = await surveyBmcs(options, servers);
  const errors = [...new Set(unread.map(({ error }) => error))];
  const nodesWith = (error: string): SiteNode[] => unread.filter((one) => one.error === error).map(({ node }) => node);
  const distrust = options.acceptAnyCertificate ? warning : failure;
  return [
    ...kinds.map((kind) => ({ check: `BMCs of ${kind.vendor} ${kind.model ?? '(no model)'}`, ...judgeKind(kind) })),
    ...errors.map((error) => ({
      check: 'BMCs',
      ...failure(`${namesOf(nodesWith(error))}: ${error}`, "check the node's row in the inventory, and its login"),
    })),
    ...unvouched.map(({ node, sha256 }) => ({
      check: `certificate of ${node.id}`,
      ...distrust(
        `nothing vouches for it, and its SHA-256 is ${sha256}`,
        "if it is the BMC's own, put that in the column bmc_sha256",
      ),
    })),
  ];
}

function judgeKind({ nodes, upload, maxImageBytes, activations, parts }: BmcKind): Verdict {
  const canRestart = activations.includes('power-cycle');
  const detail = [
    `${count(nodes.length, 'server')}, such as ${nodes[0]?.id}`,
    UPLOADS[upload] + (maxImageBytes ? `, of up to ${maxImageBytes} bytes` : ''),
    `activates by ${activations.join(', ')}`,
    canRestart ? 'takes --power' : 'cannot be shut down and started',
    typeof parts === 'string'
      ? `its parts cannot be read: ${parts}`
      : `has the parts ${parts.map(([id, version]) => `${id} = ${version || '?'}`).join(', ')}`,
  ].join('; ');
  const isFit = canRestart && typeof parts !== 'string' && (upload === 'push' || upload === 'download');
  return isFit ? ok(detail) : warning(detail, "use its vendor's tools for what mnme cannot do");
}

/** Throws unless every image is there, and has its hash. */
export async function judgeRedfishManifest(file: SiteFile, text: string, field: string): Promise<Verdict> {
  const { name, packages } = parseRedfishManifest(text, field);
  const images = new Images(file.redfish?.images);
  for (const one of packages) await images.check(one);
  return ok(
    `${name}, whose ${count(packages.length, 'image')} ${packages.length === 1 ? 'has its hash' : 'have their hashes'}`,
  );
}
