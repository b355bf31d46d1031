import { proxyActivities } from '@temporalio/workflow';

const { nothing } = proxyActivities({ startToCloseTimeout: '1m' });

/** The baseline: what Temporal alone costs. */
export async function bare(activities) {
  for (let done = 0; done < activities; done++) await nothing();
}
