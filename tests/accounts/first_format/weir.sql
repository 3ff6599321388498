BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL,
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0001');
CREATE TABLE api_keys (
	name TEXT NOT NULL,
	secret_sha256 TEXT NOT NULL,
	created_at_us BIGINT NOT NULL,
	revoked_at_us BIGINT,
	budget_nanos BIGINT,
	budget_period TEXT NOT NULL,
	rpm BIGINT,
	tpm BIGINT,
	models JSON NOT NULL,
	PRIMARY KEY (name)
);
INSERT INTO "api_keys" VALUES('équipe','8caf821ef26c06970126a5f3c097da2cb9904122f7b27f9fe77207db30ceb4ee',1,NULL,3000000000,'total',60,9000,'["deepseek/*"]');
INSERT INTO "api_keys" VALUES('gone','283bb9deef02e6843abfb538efa1eca70801bd8a701c3f98191e123496339247',2,3,1000000000,'month',NULL,NULL,'[]');
CREATE TABLE claims (
	key_name TEXT NOT NULL,
	worker TEXT NOT NULL,
	renewed_at_us BIGINT NOT NULL,
	held_nanos BIGINT NOT NULL,
	traffic BLOB NOT NULL,
	PRIMARY KEY (key_name, worker)
);
INSERT INTO "claims" VALUES('équipe','0171e295a8494ea282ed851933cfcd63',1769947200000001,1000000000,X'5B5B313736393934373230303030303030312C312C3134305D5D');
CREATE TABLE daily_usage (
	key_name TEXT NOT NULL,
	day DATE NOT NULL,
	provider TEXT NOT NULL,
	model TEXT NOT NULL,
	requests BIGINT NOT NULL,
	failed_requests BIGINT NOT NULL,
	attempts BIGINT NOT NULL,
	input_tokens BIGINT NOT NULL,
	cache_read_tokens BIGINT NOT NULL,
	cache_write_tokens BIGINT NOT NULL,
	output_tokens BIGINT NOT NULL,
	reasoning_tokens BIGINT NOT NULL,
	estimated_tokens BIGINT NOT NULL,
	unpriced_tokens BIGINT NOT NULL,
	cost_nanos BIGINT NOT NULL,
	saved_nanos BIGINT NOT NULL,
	PRIMARY KEY (key_name, day, provider, model)
)
 WITHOUT ROWID

;
INSERT INTO "daily_usage" VALUES('équipe','2026-01-31','p','m',1,0,1,20,50,30,40,7,2,1,1000000001,250000000);
INSERT INTO "daily_usage" VALUES('équipe','2026-02-01','p','m',1,1,1,20,50,30,40,7,2,1,1000000001,250000000);
INSERT INTO "daily_usage" VALUES('équipe','2026-02-01','p','other',0,0,1,0,0,0,0,0,0,0,0,0);
CREATE TABLE identity (
	id TEXT NOT NULL,
	PRIMARY KEY (id)
);
INSERT INTO "identity" VALUES('3d62afb97ddc438f9563ad9d5f3b46b9');
CREATE TABLE ledger (
	started_at_us BIGINT NOT NULL,
	call_id TEXT NOT NULL,
	part INTEGER NOT NULL,
	key_name TEXT NOT NULL,
	api TEXT NOT NULL,
	requested TEXT NOT NULL,
	provider TEXT NOT NULL,
	model TEXT NOT NULL,
	failure TEXT,
	duration_ms BIGINT NOT NULL,
	requests BIGINT NOT NULL,
	failed_requests BIGINT NOT NULL,
	attempts BIGINT NOT NULL,
	input_tokens BIGINT NOT NULL,
	cache_read_tokens BIGINT NOT NULL,
	cache_write_tokens BIGINT NOT NULL,
	output_tokens BIGINT NOT NULL,
	reasoning_tokens BIGINT NOT NULL,
	estimated_tokens BIGINT NOT NULL,
	unpriced_tokens BIGINT NOT NULL,
	cost_nanos BIGINT NOT NULL,
	saved_nanos BIGINT NOT NULL,
	PRIMARY KEY (started_at_us, call_id, part)
)
 WITHOUT ROWID

;
INSERT INTO "ledger" VALUES(1769860800000000,'first',0,'équipe','chat','p/m','p','m',NULL,250,1,0,1,20,50,30,40,7,2,1,1000000001,250000000);
INSERT INTO "ledger" VALUES(1769947200000000,'second',0,'équipe','chat','p/m','p','m','SERVER',250,1,1,1,20,50,30,40,7,2,1,1000000001,250000000);
INSERT INTO "ledger" VALUES(1769947200000000,'second',1,'équipe','chat','p/m','p','other','TIMEOUT',0,0,0,1,0,0,0,0,0,0,0,0,0);
CREATE TABLE replay (
	digest TEXT NOT NULL,
	expires_at_us BIGINT NOT NULL,
	state BLOB NOT NULL,
	PRIMARY KEY (digest)
);
INSERT INTO "replay" VALUES('ab12',7258118400000000,X'007374617465FF');
CREATE INDEX ix_replay_expires_at_us ON replay (expires_at_us);
COMMIT;
