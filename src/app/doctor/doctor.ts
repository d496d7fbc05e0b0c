import { join } from 'node:path';
import { ownEntries } from '../../apply/disk.js';
import { otherRuns } from '../../apply/run-lock.js';
import { ExplainedError } from '../../core/errors.js';
import type { Progress } from '../../core/progress.js';
import { count } from '../../core/prose.js';
import { abandonedScratch } from '../../engine/runner.js';
import { readCliConfig, type CliConfig } from '../../registry/cli-config/config.js';
import { openNetwork } from '../../registry/network.js';
import { checksIn, type DoctorCheck } from '../../report/doctor.js';
import { OWN_DIRECTORY } from '../../tree/walk.js';
import { readBatchRecord } from '../batch/record.js';
import type { OpenedEstate } from '../open-estate.js';
import { runsIn } from '../rollback/rollback.js';
import { STATE_BACKUPS } from '../rollback/states.js';
import { configurationChecks } from './configuration.js';
import { credentialChecks } from './credentials.js';
import { programChecks } from './programs.js';
import { providerSourceChecks } from './provider-sources.js';

const check = checksIn('runs');

function runChecks(root: string): DoctorCheck[] {
  const live = otherRuns(root).map(({ owner, file }) =>
    check('warning', owner, `It is changing this estate now. If it is gone, delete ${file}.`),
  );
  const runs = runsIn(root);
  const interrupted = runs
    .filter(({ status }) => status === 'interrupted' && live.length === 0)
    .map(({ id, command }) =>
      check(
        'problem',
        `run ${id}`,
        `This ${command} was interrupted. Finish it with "migrate", or undo it with "rollback".`,
      ),
    );
  if (live.length === 0 && readBatchRecord(root)) {
    interrupted.push(check('problem', 'batch', 'It did not finish. Continue it with "batch --resume".'));
  }
  const backups = join(root, OWN_DIRECTORY, STATE_BACKUPS);
  const hasBackups = ownEntries(root, STATE_BACKUPS).length > 0;
  return [
    ...live,
    ...interrupted,
    ...(live.length + interrupted.length === 0
      ? [check('ok', count(runs.length, 'run'), 'None was interrupted.')]
      : []),
    ...(hasBackups
      ? [
          check(
            'warning',
            backups,
            'These copies of states hold secrets in clear. Delete them once Terraform plans as you expect.',
          ),
        ]
      : []),
    ...abandonedScratch().map((directory) =>
      check(
        'warning',
        directory,
        'A run that was killed left it, and its plan files may hold secrets. Delete it, or the next verify will.',
      ),
    ),
  ];
}

/** What would stop another command is, here, one more thing to report. */
async function orProblem(
  section: DoctorCheck['section'],
  subject: string,
  look: () => DoctorCheck[] | Promise<DoctorCheck[]>,
): Promise<DoctorCheck[]> {
  try {
    return await look();
  } catch (error) {
    if (error instanceof ExplainedError) return [{ section, subject, status: 'problem', message: error.message }];
    throw error;
  }
}

export async function diagnose(opened: OpenedEstate, progress: Progress): Promise<DoctorCheck[]> {
  const { estate, settings, snapshot, invocation } = opened;
  const { env } = invocation;
  const network = await openNetwork({ root: snapshot.root, env, offline: settings.offline, progress });
  const read: { config?: CliConfig } = {};
  try {
    return [
      ...(await programChecks(opened)),
      ...(await orProblem('configuration', 'files', () =>
        configurationChecks((read.config = readCliConfig(env)), env),
      )),
      ...(read.config ? await orProblem('providers', 'sources', () => providerSourceChecks(estate, network)) : []),
      ...credentialChecks(read.config, env, estate.workspaces),
      ...(await orProblem('runs', 'journal', () => runChecks(snapshot.root))),
    ];
  } finally {
    await network.close();
  }
}
