/** This rank's part of the model. */
export interface Model {
  /** Throws unless it is the model that the files name. */
  verify(): Promise<void>;
  /** Throws when it cannot tell, which must never be taken for an exit. */
  isRunning(): Promise<boolean>;
  /** The same answer, without ending what an exited command has left behind. */
  peek(): Promise<boolean>;
  start(): Promise<void>;
  /** SIGTERM, and SIGKILL if that is not enough. */
  stop(): Promise<void>;
  kill(): Promise<void>;
}
