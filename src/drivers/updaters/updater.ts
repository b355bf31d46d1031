import type {
  ComponentVersion,
  Job,
  Plan,
  PowerState,
  Reading,
  Step,
  StepProgress,
  StepStage,
  Submission,
  Trail,
} from '../../core/site/hardware.js';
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

/** Asked at the last moment before a mutation, after every wait. It throws if the mutation must not begin. */
export type Leave = (node: SiteNode) => Promise<void>;

/** `off` is a graceful shutdown, and `cut` is not. */
export type PowerOrder = 'on' | 'off' | 'cut';

export interface OpenStep extends Trail {
  stage: StepStage;
  jobId?: string;
}

/** Firmware changes that take several mutations. Nothing here throws, and the caller keeps all that must be kept. */
export interface Steps {
  /** Checks all that could stop the change, and lists its steps. A node that is left out has one: `applyFirmware`. */
  plan(nodes: readonly SiteNode[], firmware: Firmware): Promise<Map<string, Reading<Plan>>>;
  /** How the node stands before the step. Record it before submitting: it tells the step's effect if the reply is lost. */
  snapshot(node: SiteNode, firmware: Firmware, step: Step): Promise<Reading<string>>;
  submit(node: SiteNode, firmware: Firmware, step: Step, leave: Leave): Promise<Submission>;
  follow(node: SiteNode, firmware: Firmware, open: OpenStep): Promise<StepProgress>;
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
  /** By job id. A job's error may quote the passwords of its node, which are hidden for those in `nodes`. */
  jobs(ids: readonly string[], nodes?: readonly SiteNode[]): Promise<Map<string, Job>>;

  applyFirmware(nodes: readonly SiteNode[], firmware: Firmware): Promise<Map<string, Submission>>;
  applyNvos(switches: readonly SiteNode[], image: Image): Promise<Map<string, Submission>>;
  /** Gives each switch the password that the site has for it, also if it now has the factory's. Safe to repeat. */
  restorePasswords(switches: readonly SiteNode[]): Promise<Map<string, Submission>>;
  setPower(nodes: readonly SiteNode[], order: PowerOrder, leave?: Leave): Promise<Map<string, Submission>>;
  /** Takes every node of each rack, and switches the rack off and on at its shelves. */
  rebootRacks(nodes: readonly SiteNode[]): Promise<Map<string, Submission>>;
  /** Takes every switch of one fabric. It keeps the current primary, if there is one. */
  configureFabric(switches: readonly SiteNode[]): Promise<Submission>;
  steps?: Steps;
}

/** An updater of servers alone, which knows nothing of switches and fabrics. */
export type ServerUpdater = Required<
  Pick<Updater, 'problemsWith' | 'compareFirmware' | 'powerStates' | 'setPower' | 'steps'>
>;
