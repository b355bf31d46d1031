/** Each limit is above real use, and keeps every payload under Temporal's 2 MiB. */
export const LIMITS = {
  /** Nodes that one operation names, and nodes that it impacts. */
  nodes: 2500,
  /** The impacted nodes as JSON. Only very long names reach this before the count does. */
  impactBytes: 900_000,
  manifestBytes: 256 * 1024,
  idsPerLookup: 100,
  pageSize: 1000,
  /** Ids, rack names, components and classifications. */
  nameLength: 128,
  namesPerList: 32,
  tokenLength: 256,
  reasonLength: 1000,
  accessTokenLength: 4096,
  repairs: 8,
  graceSeconds: 30 * 86_400,
  /** A take's time, and each extension of it. */
  takeSeconds: 30 * 86_400,
  extensions: 100,
  /** Redfish servers times packages, and trays times installers, in one operation. Each adds several steps to its history. */
  packageInstalls: 1200,
  /** Text from outside, such as RMS's errors and versions, is cut to this for each node. */
  detailLength: 240,
  /** Of what a node's installers print, so much of the end is kept. */
  outputLength: 600,
} as const;
