import assert from 'node:assert/strict';
import { maskSecrets } from '#src/core/secrets.js';
import { resultOf } from '#src/plan/result.js';
import { maskFile as masked } from '#src/plan/secrets.js';
import { scan } from '../support/plan.js';
import { Sandbox } from '../support/sandbox.js';
import { change } from './samples.js';

describe('masking secrets', () => {
  const secret = [
    ['main.tf', 'password = "SECRET"'],
    ['main.tf', 'secret_key = "a\\"SECRET" # rotated'],
    ['main.tf', 'auth_login { parameters = { role = "ci", secret_id = "SECRET" } }'],
    ['main.tf', 'token = "unterminated SECRET'],
    ['main.tf', 'token = "${var.prefix}SECRET"'],
    ['main.tf', 'conn_str = "postgres://app:SECRET@db/state"'],
    ['main.tf', 'source = "git::https://example.com/m.git?sshkey=SECRET&ref=v1"'],
    ['main.tf', 'source = "git::https://0123456789SECRET@example.com/m.git"'],
    ['main.tf', 'variable "db_password" {\n  type = string\n  default = "SECRET"\n}'],
    ['main.tf', 'variable "seed" {\n  default = "SECRET"\n  sensitive = true\n}'],
    ['main.tf', 'credentials = <<-JSON\n  one\n\n  SECRET\n  JSON'],
    ['main.tf', 'pem = <<E\n-----BEGIN RSA PRIVATE KEY-----\nSECRET\n-----END RSA PRIVATE KEY-----\nE'],
    ['main.tf', `# old: ${'AKIA'}SECRET0123456789`],
    ['main.tf.json', '{"provider": {"vault": {"token": "SECRET"}}}'],
    ['main.tf', '\ufeffvariable "db_password" {\n  default = "SECRET"\n}'],
    [
      'main.tf',
      'variable "seeds" {\n  sensitive = true\n  default = {\n    "a" = ["SECRET"]\n\n    b = "SECRET"\n  }\n}',
    ],
    ['main.tf', 'api_tokens = ["a", "SECRET"]'],
    ['main.tf', 'password = sensitive("SECRET")'],
    ['main.tf', 'credentials = jsonencode({\n  client = "SECRET"\n})'],
    ['main.tf.json', '{"variable": {\n  "db_password": {\n    "default": "SECRET"\n  }\n}}'],
    ['main.tf.json', '{"locals":{"tokens":["SECRET"]}}'],
    ['ci.yml', '  VAULT_TOKEN: SECRET and more'],
    ['ci.yml', "  TF_TOKEN_registry_example_com: 'SECRET'"],
    ['ci.yml', 'env:\n  DEPLOY_SSH_KEY: |\n    one\n    SECRET\n'],
    ['atlantis.yaml', '- env:\n    name: DB_PASSWORD\n    value: SECRET'],
    ['run.sh', 'AWS_SECRET_ACCESS_KEY=SECRET terraform plan'],
    ['run.sh', 'terraform init -backend-config="access_key=SECRET"'],
    ['run.sh', 'curl -u ci:SECRET -H "X: Bearer 0123456789SECRET"'],
    ['run.sh', 'atlantis server --gh-token SECRET'],
    ['run.sh', 'export DB_PASS="${DB_PASS:-SECRET}"'],
    ['.terraformrc', 'services = { "providers.v1" = "https://nexus.example/repository/tf/v1/providers/SECRET/" }'],
    ['Makefile', 'API_KEY := SECRET'],
    ['Dockerfile', 'ENV NEXUS_PASSWORD SECRET'],
    ['.terraform.lock.hcl', '# token = "SECRET"'],
    ['main.tf', 'admin_password = "$SECRET"'],
    ['main.tf', 'admin_password = "$(SECRET"'],
    ['main.tf', 'conn = "postgres://app:$SECRET@db/state"'],
    ['main.tf', 'conn = "postgres://app:a/b@SECRET@db/state"'],
    ['main.tf', 'password = (\n  var.on\n  ? "SECRET"\n  : null\n)'],
    ['main.tf', 'seed = sensitive("SECRET")'],
    ['main.tf', 'resource "aws_ssm_parameter" "a" {\n  value = "SECRET"\n  type = "SecureString"\n}'],
    ['main.tf', 'command = "terraform apply -var \\"passphrase=one SECRET\\""'],
    ['main.tf', 'policy = <<E\n{ "clientSecret":\n  "SECRET" }\nE'],
    ['main.tf', '/*\npassword = [\n  "SECRET",\n]\n*/'],
    ['main.tf', 'variable "seed" {\n  default = "SECRET" oops\n  sensitive = true\n}'],
    ['terragrunt.hcl', 'arguments = ["-var", "passphrase=one SECRET"]'],
    ['main.tf.json', '{"variable": {"seed": {"default": "SECRET", "sensitive": true}}}'],
    ['run.sh', "terraform apply -var 'db_password=p&SECRET'"],
    ['run.sh', 'terraform apply -var "passphrase=one SECRET"'],
    ['run.sh', 'terraform apply -var passphrase=one\\ SECRET'],
    ['run.sh', "terraform apply -var 'db_password=$SECRET'"],
    ['run.sh', 'terraform apply -var \'db={ password = "SECRET" }\''],
    ['run.sh', 'bash -c "terraform apply -var \'db_password=a\'\\"b SECRET\\""'],
    ['run.sh', 'export HTTPS_PROXY="http://corp\\jo:SECRET@proxy:3128"'],
    ['run.sh', "PASSWORD='one\nSECRET'"],
    ['run.sh', 'cat > values.yaml <<E\npassword:\n  SECRET\nE'],
    ['ci.yml', 'env:\n  DB_PASSWORD:\n    SECRET'],
    ['ci.yml', 'env:\n  DB_PASSWORD: $SECRET'],
    ['ci.yml', 'env:\n  DB_PASSWORD: !SECRET'],
    ['ci.yml', 'x: &shared SECRET\nenv:\n  DB_PASSWORD: *shared'],
    ['ci.yml', 'env:\n  - value: SECRET\n    name: DB_PASSWORD'],
    ['ci.yml', 'run: >\n  terraform apply -var "passphrase=one\n  SECRET"'],
    ['ci.yml', 'environment:\n  - DB_PASSWORD=one SECRET'],
    ['ci.yml', 'password:\n  SECRET\n{{- if [ }}'],
    ['mise.toml', '[env]\nDB_PASSWORD = """\nSECRET\n"""'],
    ['package.json', '{"scripts": {"plan": "terraform plan -var \\"passphrase=one SECRET\\""}}'],
    ['Makefile', "DB_PASSWORD = one \\\n  SECRET\nplan:\n\tterraform plan -var 'db_password=$$SECRET'"],
    ['Dockerfile', 'ENV A=1 \\\n  DB_PASSWORD="one SECRET"\nRUN terraform plan -var \'db_password=p&SECRET\''],
    ['Jenkinsfile', 'steps { sh "terraform apply -var \'db_password=p& SECRET\'" }'],
  ];
  for (const [file, text] of secret) {
    it(`hides it in ${JSON.stringify(text)}`, () => {
      for (const form of [text, text.replaceAll('\n', '\r\n')]) {
        const { diff, masked: flagged } = change(file, undefined, `${form}\n`);
        assert.doesNotMatch(diff, /SECRET(?!_)/);
        assert.equal(flagged, true);
        assert.equal(masked(file, form).split('\n').length, form.split('\n').length);
      }
    });
  }

  const harmless = [
    ['.terraformrc', 'services = { "providers.v1" = "https://nexus.example/repository/tf/v1/providers/" }'],
    ['main.tf', 'password = var.password\npassphrase = "${var.passphrase}"\nkey = "envs/prod.tfstate"'],
    ['main.tf', 'secret_name = "db"\ntoken_file = "/run/token"\nsource = "git::ssh://git@example.com/m.git?ref=v1"'],
    ['main.tf', 'variable "token" {\n  type = string\n}\nvariable "region" {\n  default = "eu-west-1"\n}'],
    ['main.tf', 'source = "git::https://example.com/terraform-aws-secrets-manager.git?ref=v1.2.0"'],
    ['main.tf', 'onepassword = {\n  source = "1Password/onepassword"\n  version = "2.1.0"\n}\nregion = "eu"'],
    ['main.tf', 'password = var.passwords["db"]\ntokens = [var.a, "${var.b}"]'],
    ['ci.yml', 'id-token: write\nsecrets: inherit\ntoken: ${{ secrets.TOKEN }}\npersist-credentials: false'],
    ['ci.yml', '- name: Token refresh\n  run: terraform plan\n- name: region\n  value: eu'],
    ['run.sh', 'export VAULT_TOKEN="$TOKEN"\nTOKEN=$(vault read x)\ntofu-migrate encrypt env --key vault:kv/tofu#key'],
    ['run.sh', 'terraform plan -var "db_password=$PW" -var env=prod\nTOKEN="$(vault read "x")" terraform apply'],
    ['run.sh', 'docker run -u 1000:1000 -p 80:80 x\ncurl https://example.com:8443/a/b@v1\n[ -n "${TOKEN:-}" ]'],
    ['ci.yml', "run: terraform plan -var 'password=${{ secrets.DB }}' -var token=${{ secrets.T }} -out=plan"],
    ['ci.yml', 'variables:\n  TF_HTTP_PASSWORD: $CI_JOB_TOKEN\nscript:\n  - TOKEN=$T terraform plan'],
    ['ci.yml', 'valueFrom:\n  secretKeyRef:\n    name: db\n    key: url'],
    ['main.tf', 'password = file("pw.txt")\ntoken = get_env("TOKEN")\nmax_password_age = 90\nname = "db"'],
    [
      'Makefile',
      'TOKEN := $(shell vault read x)\nplan:\n\tterraform plan -var \'token=$(TOKEN)\' -var "password=$$PW"',
    ],
    ['Dockerfile', 'ARG NEXUS_TOKEN\nENV TOKEN=$NEXUS_TOKEN TF_VERSION=1.5.7\nRUN terraform init'],
  ];
  for (const [file, text] of harmless) {
    it(`leaves ${JSON.stringify(text)}`, () => assert.equal(masked(file, text), text));
  }

  it('hides a secret that is known by its shape, however long it is', () => {
    const long = 'a'.repeat(30_000);
    const texts = [
      `-----BEGIN PGP PRIVATE KEY BLOCK-----\n${long}\nSECRET\n-----END PGP PRIVATE KEY BLOCK-----`,
      `postgres://app:SECRET/${long}@SECRET@db/state`,
      `docker login --config ${long} -p SECRET registry.example.com`,
    ];
    assert.deepEqual(
      texts.map((text) => /SECRET/.test(maskSecrets(text))),
      [false, false, false],
    );
  });

  it('hides a value whose name lies outside the hunk, and resumes after it', () => {
    const file = (version) => `private_key = <<E\n${'SECRET\n'.repeat(8)}E\nversion = "${version}"\n`;
    const hunk = '@@ -8,4 +8,4 @@\n ********\n ********\n E\n-version = "1"\n+version = "2"\n';
    assert.equal(change('main.tf', file(1), file(2)).diff, `--- a/main.tf\n+++ b/main.tf\n${hunk}`);
  });

  it('does not flag a diff whose secret is far from the edit', () => {
    const file = (version) => `token = "SECRET"\n${'\n'.repeat(5)}version = "${version}"\n`;
    assert.equal(change('main.tf', file(1), file(2)).masked, undefined);
  });

  it('hides it in the excerpt of a parse error, though its name lies outside the excerpt', async () => {
    const sandbox = await Sandbox.create({
      'long/main.tf': `locals {\n  password = "${'SECRET'.repeat(20)}" oops\n}\n`,
      'heredoc/main.tf': 'locals {\n  token = <<E\nSECRET${ ! }\nE\n}\n',
      'plain/main.tf': 'locals {\n  a = 1 oops\n}\n',
    });
    assert.deepEqual(
      resultOf('scan', await scan(sandbox)).findings.map(({ excerpt }) => excerpt),
      ['3 | ********', '2 |   password = "********" oops', '2 |   a = 1 oops\n  |         ^'],
    );
  });

  it('keeps the words of a sentence', () => {
    assert.equal(
      maskSecrets('No token: https://ci:SECRET@host refused.'),
      'No token: https://ci:********@host refused.',
    );
  });

  it('keeps advice on --key, and hides a key that is given to a flag', () => {
    const advice = 'Pass --key aws-kms:us-east-1/alias/tofu, or end --key with ?use_oidc=true.';
    assert.equal(maskSecrets(`${advice} az --account-key 0123456789SECRET`), `${advice} az --account-key ********`);
  });

  it('gets through a line of megabytes', () => {
    const long = `token = "${'x'.repeat(4_000_000)}" ${'a://b:c'.repeat(100_000)}${' '.repeat(200_000)}.`;
    assert.ok(masked('main.tf', long).startsWith('token = "********" a://'));
  });
});
