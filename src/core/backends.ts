// Everything that is particular to one backend type, in one row for each. docs/contributing.md shows how to add one.
import type { Severity } from './finding.js';
import { joinPath, leavesEstate } from './paths.js';
import type { Feature } from './releases.js';

/** Where a state is stored: the backend's type, then what tells its states apart. Undefined parts are not known. */
export type StateAddress = readonly (string | undefined)[];

/** A backend's settings as `init` resolved them. What is not set is null or missing. */
type ResolvedSettings = Readonly<Record<string, unknown>>;

export interface SizeLimit {
  readonly bytes: number;
  /** What has that limit, as the subject of a sentence. */
  readonly holder: string;
  /** Whether the backend compresses a state before it stores it. */
  readonly gzip: boolean;
  /** What the engine does with a larger state. Undefined when it cannot save one. */
  readonly beyond?: string;
}

/** Where `doctor --write-probe` writes. */
export interface ScratchState {
  /** Laid over the real settings, so that no real state or lock can be reached and no real backend lists the scratch one. */
  readonly settings: Readonly<Record<string, string>>;
  /** The state and its locks, as someone would look for them in the store. */
  readonly address: string;
  readonly locks: readonly string[];
}

export interface BackendType {
  /** The arguments that say where a state is stored, each with its default, or undefined if it has none. */
  readonly location: Readonly<Record<string, string | undefined>>;
  /** By default, the type, the `location` arguments and the CLI workspace. */
  address?(
    argument: (name: string) => string | undefined,
    state: { readonly cliWorkspace: string | undefined; readonly isDefault: boolean; readonly directory: string },
  ): StateAddress;
  /** Other arguments that can make two states of one address, such as by choosing the server. */
  readonly serverArguments?: readonly string[];
  /** Without `serverArguments`, the environment chooses the server, so one address may be two states. */
  readonly hasNoFixedServer?: true;
  /**
   * How a script would name the state, from the parts of its address after the type: a word that the script must hold,
   * such as the bucket, and the path. Encryption looks for scripts that read states with this.
   */
  storedAs?(parts: StateAddress): readonly [store?: string, path?: string];
  /** `location` arguments may come from environment variables, so a block without them is still complete. */
  readonly readsEnvironment?: true;
  /** Parts of argument names that mark a secret, beside the usual words such as `password` and `token`. */
  readonly secretArguments?: readonly string[];
  /** It stores one state, so it has no CLI workspace but the default one. */
  readonly hasNoWorkspaces?: true;
  /** Arguments that only a writer needs. `move-state` leaves them out of a `terraform_remote_state`. */
  readonly writerArguments?: readonly string[];
  /** Arguments that Terraform 1.5 rejects. */
  readonly sinceTerraform16?: readonly string[];
  /** The environment variables that `doctor` looks for. With `cloud`, it warns when it finds no credentials. */
  readonly credentials?: {
    readonly variables: RegExp;
    readonly cloud?: string;
    /** Below the home directory. */
    readonly files?: readonly string[];
  };
  /** What to set so that it locks, or undefined if it does. Leave it out for a backend that always locks. */
  missingLock?(settings: ResolvedSettings, env: NodeJS.ProcessEnv): string | undefined;
  /** For a lock that ends with its holder, and that `force-unlock` cannot remove: what to tell someone who meets it. */
  readonly selfReleasingLock?: string;
  /** Its states share a lock and the tables that `init` creates, so two commands that create or lock at once can fail. */
  readonly sharesLock?: true;
  /** Its lock lapses soon after its holder has ended. */
  readonly expiringLock?: true;
  /** `init` creates no empty state, table or lock in the store, so a dry run may look at a new place there. */
  readonly initOnlyReads?: true;
  /** The scratch state for `doctor --write-probe`, under `name` beside the real one. Or a sentence on why it is skipped. */
  readonly writeProbe?: string | ((settings: ResolvedSettings, name: string, cliWorkspace: string) => ScratchState);
  /** Encryption predicts whether a state will still fit. */
  sizeLimit?(settings: ResolvedSettings): SizeLimit;
  /** Writing a state leaves no earlier version behind, so none can hold plaintext after encryption. */
  readonly keepsNoVersions?: true;
  /** A service stores the state, and may run the plans itself. */
  readonly hosted?: true;
  /** The arguments that OpenTofu treats differently from Terraform. A nested one is `assume_role.external_id`. */
  readonly arguments?: Readonly<Record<string, ArgumentDifference>>;
  /** Environment variables that Terraform reads and OpenTofu does not. */
  readonly ignoredVariables?: { readonly names: readonly string[]; readonly since: Feature };
  /** Other differences between the engines. */
  readonly warnings?: readonly BackendWarning[];
}

export interface ArgumentDifference {
  readonly kind: 'rejected' | 'ignored' | 'deprecated';
  /** Completes "The s3 backend's NAME …". By default it says that the argument is not supported, or which release it needs. */
  readonly message?: string;
  /** It applies only to targets that lack this feature. */
  readonly needs?: Feature;
  /** It applies only to targets that have this feature. */
  readonly since?: Feature;
  readonly severity?: Severity;
  /** What to know beyond the message before changing it. */
  readonly remedy?: string;
  /** It applies only when this other argument is set too. */
  readonly onlyWith?: string;
  /** It applies only when the value is a map. */
  readonly onlyAsMap?: true;
  /** Offers a fix that removes the argument: one that needs review, or a safe one when the value is `false`. */
  readonly remove?: 'after review' | 'if false';
}

interface BackendWarning {
  readonly message: string;
  /** What to do, unless the message says so. */
  readonly remedy?: string;
  /** It applies only to targets that have this feature. */
  readonly since?: Feature;
  /** It also applies to a `terraform_remote_state` that reads from this backend. */
  readonly affectsReaders?: true;
  /** It applies only when the block sets this argument and a pipeline sets this environment variable. */
  readonly when?: { readonly argument: string; readonly variable: string };
}

const RECONFIGURE = 'After the change, run init -reconfigure.';

function rejected(names: string, needs?: Feature): Record<string, ArgumentDifference> {
  return Object.fromEntries(names.split(' ').map((name) => [name, { kind: 'rejected', needs }]));
}

function ignored(consequence: string, details?: Partial<ArgumentDifference>): ArgumentDifference {
  return { kind: 'ignored', message: `is silently ignored: ${consequence}`, ...details };
}

function deprecatedFor(replacement: string): ArgumentDifference {
  return { kind: 'deprecated', message: `works, but is deprecated in favour of ${replacement}` };
}

function joined(...parts: (string | undefined)[]): string | undefined {
  return parts.includes(undefined) ? undefined : parts.filter((part) => part !== '').join('/');
}

function locksWith(...names: string[]): (settings: ResolvedSettings) => string | undefined {
  return (settings) => (names.some((name) => Boolean(settings[name])) ? undefined : names.join(' or '));
}

const NOT_PROBED = 'The probe was never run against this kind of store, so it is not known to be safe there.';
const PROBE_NEEDS_WORKSPACE = 'A scratch state would be a new workspace of the service.';

/** `cloud` and `remote` reach the same states. */
const hostedAddress: BackendType['address'] = (argument, { cliWorkspace }) => {
  const [name, prefix] = [argument('workspaces.name'), argument('workspaces.prefix') ?? ''];
  return ['remote', argument('organization'), name === '' ? cliWorkspace && prefix + cliWorkspace : name];
};

export const BACKENDS: ReadonlyMap<string, BackendType> = new Map(
  Object.entries<BackendType>({
    local: {
      location: { path: 'terraform.tfstate', workspace_dir: 'terraform.tfstate.d' },
      address(argument, { cliWorkspace, isDefault, directory }) {
        const path = isDefault
          ? argument('path')
          : joined(argument('workspace_dir'), cliWorkspace, 'terraform.tfstate');
        const absolute = path !== undefined && leavesEstate(path) && !path.startsWith('..');
        return ['local', path === undefined || absolute ? path : joinPath(directory, path)];
      },
      selfReleasingLock:
        'A running process has locked the state file. The lock ends with that process; wait for it, and try again.',
      writeProbe: 'The state is a file on this machine.',
      initOnlyReads: true,
      keepsNoVersions: true,
    },

    s3: {
      location: { bucket: undefined, key: undefined, workspace_key_prefix: 'env:' },
      address: (argument, { cliWorkspace, isDefault }) => [
        's3',
        argument('bucket'),
        isDefault ? argument('key') : joined(argument('workspace_key_prefix'), cliWorkspace, argument('key')),
      ],
      secretArguments: ['customer_key'],
      writerArguments: ['use_lockfile', 'dynamodb_table', 'encrypt', 'kms_key_id', 'acl', 'skip_s3_checksum'],
      sinceTerraform16: [
        ...['endpoints', 'use_path_style', 'assume_role', 'assume_role_with_web_identity', 'allowed_account_ids'],
        ...['forbidden_account_ids', 'skip_requesting_account_id', 'shared_config_files', 'shared_credentials_files'],
      ],
      serverArguments: ['endpoint', 'endpoints', 'workspace_key_prefix'],
      storedAs: ([bucket = '', key]) => [bucket, key],
      credentials: {
        cloud: 'AWS',
        variables:
          /^AWS_(ACCESS_KEY_ID|SECRET_ACCESS_KEY|SESSION_TOKEN|PROFILE|ROLE_ARN|WEB_IDENTITY_TOKEN_FILE|SHARED_CREDENTIALS_FILE|CONTAINER_CREDENTIALS_\w+)$/,
        files: ['.aws/credentials', '.aws/config'],
      },
      missingLock: locksWith('dynamodb_table', 'use_lockfile'),
      initOnlyReads: true,
      writeProbe({ bucket, key, dynamodb_table: table, use_lockfile: lockFile }, name, cliWorkspace) {
        // In the real state's folder, since a policy often allows no other.
        const prefix = String(key).replace(/[^/]*$/, name);
        const object = `${String(bucket)}/${prefix}/${cliWorkspace}/${prefix}.tfstate`;
        return {
          settings: { key: `${prefix}.tfstate`, workspace_key_prefix: prefix },
          address: `s3://${object}`,
          locks: [
            ...(lockFile ? [`s3://${object}.tflock`] : []),
            ...(typeof table === 'string' && table ? [`the item ${object} in the DynamoDB table ${table}`] : []),
          ],
        };
      },
      arguments: {
        use_lockfile: {
          kind: 'rejected',
          needs: 's3Lockfile',
          remedy: 'Do not just remove it, which would turn locking off.',
        },
        'assume_role.source_identity': ignored('the role is assumed without it', {
          remedy: 'Assume the role before OpenTofu starts, or check that no trust policy needs the source identity.',
        }),
        'endpoints.sso': ignored('SSO credentials come from the default endpoint', { severity: 'warning' }),
        role_arn: deprecatedFor('assume_role.role_arn'),
        endpoint: deprecatedFor('endpoints.s3'),
        use_legacy_workflow: {
          kind: 'rejected',
          since: 's3LegacyWorkflowRemoved',
          message: 'is rejected from OpenTofu 1.8, and without it another AWS identity may be used',
          remove: 'after review',
        },
      },
      warnings: [
        {
          when: { argument: 'profile', variable: 'AWS_ACCESS_KEY_ID' },
          since: 's3ProfileFirst',
          message:
            'A pipeline sets AWS_ACCESS_KEY_ID too. Terraform before 1.7 prefers those keys, and OpenTofu prefers this profile.',
          remedy: 'Check that the profile is the identity that you want to use.',
        },
      ],
    },

    gcs: {
      location: { bucket: undefined, prefix: '' },
      address: (argument, { cliWorkspace }) => [
        'gcs',
        argument('bucket'),
        joined(argument('prefix')?.replace(/^\/|\/$/g, ''), cliWorkspace),
      ],
      secretArguments: ['encryption_key'],
      serverArguments: ['storage_custom_endpoint'],
      storedAs: ([bucket = '', name]) => [bucket, name && `${name}.tfstate`],
      credentials: {
        cloud: 'Google Cloud',
        variables: /^GOOGLE_(\w*CREDENTIALS|OAUTH_ACCESS_TOKEN|IMPERSONATE_SERVICE_ACCOUNT)$/,
        files: ['.config/gcloud/application_default_credentials.json'],
      },
      writeProbe: NOT_PROBED,
      arguments: rejected('path'),
    },

    azurerm: {
      location: { storage_account_name: undefined, container_name: undefined, key: undefined },
      serverArguments: ['environment', 'metadata_host'],
      storedAs: ([, container = '', key]) => [container, key],
      credentials: {
        cloud: 'Azure',
        variables: /^ARM_(CLIENT_\w+|ACCESS_KEY|SAS_TOKEN|OIDC_\w+|USE_(MSI|OIDC))$/,
        files: ['.azure/azureProfile.json'],
      },
      arguments: {
        ...rejected(
          'use_cli use_aks_workload_identity client_certificate client_id_file_path client_secret_file_path',
          'azureBackendRewritten',
        ),
        endpoint: ignored('use metadata_host', { since: 'azureBackendRewritten', remedy: RECONFIGURE }),
        msi_endpoint: ignored('set MSI_ENDPOINT in the environment', {
          since: 'azureBackendRewritten',
          remedy: RECONFIGURE,
        }),
        ado_pipeline_service_connection_id: {
          kind: 'rejected',
          message:
            'is not supported by OpenTofu. From 1.12, use ado_service_connection_id or ARM_ADO_PIPELINE_SERVICE_CONNECTION_ID',
        },
        lookup_blob_endpoint: { kind: 'rejected', remove: 'if false' },
        environment: {
          kind: 'rejected',
          onlyWith: 'metadata_host',
          since: 'azureBackendRewritten',
          message: 'conflicts with metadata_host from OpenTofu 1.11',
        },
      },
      writeProbe: NOT_PROBED,
      ignoredVariables: { names: ['ARM_ENDPOINT', 'ARM_MSI_ENDPOINT'], since: 'azureBackendRewritten' },
    },

    consul: {
      location: { path: undefined },
      serverArguments: ['address', 'datacenter'],
      hasNoFixedServer: true,
      storedAs: ([path]) => ['consul', path],
      secretArguments: ['http_auth'],
      credentials: { variables: /^CONSUL_HTTP_TOKEN$/ },
      missingLock: ({ lock }) => (lock === false ? 'lock = true' : undefined),
      expiringLock: true,
      initOnlyReads: true,
      writeProbe({ path }, name, cliWorkspace) {
        const own = `${String(path)}-${name}`;
        const key = `${own}-env:${cliWorkspace}`;
        return { settings: { path: own }, address: `consul:${key}`, locks: [`consul:${key}/.lock`] };
      },
      sizeLimit: ({ gzip }) => ({
        // Consul takes 512 KiB in a transaction, and counts the value in base64.
        bytes: 384 * 1024,
        holder: 'One Consul key',
        gzip: gzip === true,
        beyond:
          "OpenTofu splits a larger state over keys below the backend's path, so the runners' token must be allowed to write there, and Consul's kv_max_value_size must not be below its default",
      }),
      keepsNoVersions: true,
    },

    kubernetes: {
      location: { secret_suffix: undefined, namespace: 'default' },
      serverArguments: ['host', 'config_path', 'config_paths', 'config_context', 'config_context_cluster'],
      hasNoFixedServer: true,
      storedAs: ([suffix, , cliWorkspace = '']) => ['kube', suffix && `tfstate-${cliWorkspace}-${suffix}`],
      secretArguments: ['client_key'],
      credentials: { variables: /^KUBE_TOKEN$/ },
      sizeLimit: () => ({ bytes: 1024 * 1024, holder: 'A Kubernetes Secret', gzip: true }),
      keepsNoVersions: true,
      writeProbe: NOT_PROBED,
      arguments: rejected('proxy_url'),
      warnings: [
        {
          affectsReaders: true,
          message: 'OpenTofu cannot read a state that Terraform has split across secrets, as it does above 1 MiB.',
          remedy: 'Look for secrets whose names end in -part-N, and move such a state elsewhere with Terraform.',
        },
      ],
    },

    oss: {
      location: { bucket: undefined, prefix: 'env:', key: 'terraform.tfstate' },
      storedAs: ([bucket = '', prefix, key]) => [bucket, joined(prefix, key)],
      missingLock: locksWith('tablestore_table'),
      writeProbe: NOT_PROBED,
      arguments: rejected('tablestore_instance_name'),
    },

    cos: {
      location: { bucket: undefined, prefix: '', key: 'terraform.tfstate' },
      storedAs: ([bucket = '', prefix, key]) => [bucket, joined(prefix, key)],
      writeProbe: NOT_PROBED,
      arguments: rejected('endpoint domain profile shared_credentials_dir cam_role_name assume_role.external_id'),
    },

    http: {
      location: { address: undefined },
      storedAs([address = '']) {
        const [, host, path] = /^\w+:\/\/(?:[^/]*@)?([^/]+)\/([^?]*)/.exec(address) ?? [];
        return [host, path];
      },
      readsEnvironment: true,
      writeProbe: 'Its address names one state, and only the server knows what another address would mean.',
      secretArguments: ['headers', '_key_pem'],
      hasNoWorkspaces: true,
      writerArguments: ['update_method', 'lock_address', 'lock_method', 'unlock_address', 'unlock_method'],
      credentials: { variables: /^TF_HTTP_(USERNAME|PASSWORD)$/ },
      missingLock: (settings, env) => (settings.lock_address || env.TF_HTTP_LOCK_ADDRESS ? undefined : 'lock_address'),
      initOnlyReads: true,
    },

    pg: {
      location: { conn_str: undefined, schema_name: 'terraform_remote_state' },
      storedAs: ([, schema]) => ['psql', schema && `${schema}.states`],
      readsEnvironment: true,
      writeProbe:
        'Creating a state takes a lock that other states share, and could fail an apply that starts meanwhile.',
      secretArguments: ['conn_str'],
      credentials: { variables: /^PG_CONN_STR$/ },
      selfReleasingLock:
        'Another connection has locked the state. PostgreSQL releases the lock when that connection ends, and force-unlock cannot. Wait for it, or look for its advisory lock in pg_locks.',
      sharesLock: true,
      keepsNoVersions: true,
      warnings: [
        {
          since: 'pgLockingChanged',
          message: 'OpenTofu and Terraform lock a pg database differently, so never run both on one database.',
          remedy: 'Move all the workspaces of one database together.',
        },
      ],
    },

    remote: {
      location: { organization: undefined, 'workspaces.name': '', 'workspaces.prefix': '' },
      address: hostedAddress,
      hosted: true,
      writeProbe: PROBE_NEEDS_WORKSPACE,
    },

    cloud: {
      location: { organization: undefined, 'workspaces.name': '' },
      address: hostedAddress,
      readsEnvironment: true,
      hosted: true,
      writeProbe: PROBE_NEEDS_WORKSPACE,
      arguments: { 'workspaces.tags': { kind: 'rejected', onlyAsMap: true, message: 'cannot be a map in OpenTofu' } },
    },
  }),
);

/** The backends that only Terraform has, or had. */
export const TERRAFORM_ONLY_BACKENDS = new Set('oci artifactory atlas azure etcd etcdv3 manta swift'.split(' '));

const NOT_LISTED: BackendType = { location: {} };

/** A workspace without a backend block has the local one. Of a type that is not listed, nothing is known. */
export function backendType(name = 'local'): BackendType {
  return BACKENDS.get(name) ?? NOT_LISTED;
}

/** What this backend would need in order to lock, or undefined if it does. */
export function missingLock(
  { type, config }: { readonly type: string; readonly config: ResolvedSettings },
  env: NodeJS.ProcessEnv,
): string | undefined {
  return backendType(type).missingLock?.(config, env);
}
