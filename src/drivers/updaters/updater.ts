import type { ComponentVersion, Job, PowerState, Reading, Submission } from '../../core/site/hardware.js';
import type { SiteNode } from '../../core/site/node.js';

export interface Image {
  /** The manifest, as JSON text. */
  manifest: string;
  accessToken?: string;
}

export interface Firmware extends Image {
  /** None means the manifest's default components. */
  components: readonly string[];
  force: boolean;
}

/**
 * The service that changes hardware. Reads throw when it cannot be reached. Mutations never throw and are never
 * retried here: each says what is known of its fate. Every map has an entry for every node asked about, and no text
 * that comes back holds a password or an access token.
 */
export interface Updater {
  /** Throws if the service is too old to be understood. */
  version(): Promise<string>;
  /** Resolves credentials and addresses without calling anything. Says, by node id, what would stop a call. */
  problemsWith(nodes: readonly SiteNode[]): Promise<Map<string, string>>;

  compareFirmware(nodes: readonly SiteNode[], firmware: Firmware): Promise<Map<string, Reading<ComponentVersion[]>>>;
  /** The running NVOS build, where the switch's firmware inventory lists one. */
  nvosVersions(switches: readonly SiteNode[]): Promise<Map<string, Reading<string | undefined>>>;
  powerStates(nodes: readonly SiteNode[]): Promise<Map<string, Reading<PowerState>>>;
  /** Whether the fabric of these switches has the site's topology and one primary, whose id is the value. */
  fabricStatus(switches: readonly SiteNode[]): Promise<Reading<string>>;
  /** By job id. */
  jobs(ids: readonly string[]): Promise<Map<string, Job>>;

  applyFirmware(nodes: readonly SiteNode[], firmware: Firmware): Promise<Map<string, Submission>>;
  applyNvos(switches: readonly SiteNode[], image: Image): Promise<Map<string, Submission>>;
  /** `off` is a graceful shutdown. */
  setPower(nodes: readonly SiteNode[], state: 'on' | 'off'): Promise<Map<string, Submission>>;
  /** Takes every switch of one fabric. It keeps the current primary, if there is one. */
  configureFabric(switches: readonly SiteNode[]): Promise<Submission>;
}
