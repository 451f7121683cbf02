AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: seismo. Cost, latency and pass rates from Amazon Bedrock's invocation logs, and pages for prompts' owners.

# Between braces, quote any word that has a colon: the YAML parser in Terraform's AWS provider would split it.

Parameters:
  ExistingLogBucket:
    Type: String
    Default: ""
    Description: A bucket that Bedrock already logs to, in this region. Its settings are never changed. Empty makes a new one.
  LogPrefix:
    Type: String
    Default: ""
    AllowedPattern: "([A-Za-z0-9_.-]+(/[A-Za-z0-9_.-]+)*)?"
    Description: The key prefix in Bedrock's logging settings, with no slash at either end.
  LogKeyArn:
    Type: String
    Default: ""
    Description: The KMS key of the existing bucket, if it has one.
  LogRetentionDays:
    Type: Number
    Default: 30
    MinValue: 1
    Description: How long a new log bucket keeps prompts and responses.
  LogGroupName:
    Type: String
    Default: ""
    Description: A CloudWatch Logs group that Bedrock already logs to, to read instead of the bucket or as well.
  BodyBucket:
    Type: String
    Default: ""
    Description: Where that group's large bodies go, if it is not the log bucket.
  OrganizationId:
    Type: String
    Default: ""
    AllowedPattern: "(o-[a-z0-9]{10,32})?"
    Description: An AWS organization, any of whose accounts may send logs through a source stack without being listed.
  Sources:
    Type: String
    Default: ""
    AllowedPattern: "([0-9]{12}:[a-z0-9-]+:[a-z0-9.-]+(,|$))*"
    Description: The Source output of each source stack that OrganizationId does not cover, separated by commas.
  SourceAccounts:
    Type: CommaDelimitedList
    Default: ""
    Description: The accounts of those sources.
  PlatformEmail:
    Type: String
    Default: ""
    Description: Subscribed to the platform's topic, which gets the pipeline's own alarms and pages for prompts with no topic.
  OwnerTopics:
    Type: String
    Default: ""
    AllowedPattern: "(arn:[^ ,]+(,arn:[^ ,]+)*)?"
    Description: ARN patterns of owners' SNS topics, separated by commas, besides this account's whose names start with seismo-.
  JudgeModels:
    Type: String
    Default: ""
    AllowedPattern: "(arn:[^ ,]+(,arn:[^ ,]+)*)?"
    Description: ARN patterns of the models that may grade live answers, separated by commas.
  LatenessMinutes:
    Type: String
    Default: "3"
    AllowedValues: ["2", "3", "4", "6", "8", "13"]
    Description: How long after its end a period is decided. It must cover a call's duration and its log's delivery.
  BodyWaitSeconds:
    Type: Number
    Default: 120
    MinValue: 0
    # Twelve rounds of the wait queue, which is within the function's own bound.
    MaxValue: 360
    Description: How long a record waits for an overflow body before it is kept without it.
  MaxVersions:
    Type: Number
    Default: 100
    MinValue: 1
    MaxValue: 2000
    Description: Prompt versions that get CloudWatch metrics and alarms. The rest still page.
  MaxCallers:
    Type: Number
    Default: 50
    MinValue: 0
    MaxValue: 1000
    Description: Callers that get CloudWatch metrics. The rest share one set.
  IngestConcurrency:
    Type: Number
    Default: 10
    MinValue: 2
    MaxValue: 1000
  TableRetentionDays:
    Type: Number
    Default: 1200
    MinValue: 35
    Description: How long the tables keep a file after it was written.
  DatabaseName:
    Type: String
    Default: seismo
    AllowedPattern: "[a-z0-9_]+"
  FirstDay:
    Type: String
    Default: "2023-09-01"
    AllowedPattern: "[0-9]{4}-[0-9]{2}-[0-9]{2}"
    Description: Athena sees no call before this day. A later one makes queries with no day filter quicker.
  CostReportTable:
    Type: String
    Default: cur.data
    AllowedPattern: "[a-z0-9_]+\\.[a-z0-9_]+"
    Description: The Athena table of your Cost and Usage Report 2.0, for the reconciliation query.
  SaveQueries:
    Type: String
    Default: "true"
    AllowedValues: ["true", "false"]

Mappings:
  # The minutes past the hour at which a period has just closed.
  Lateness:
    "2": {Schedule: "cron(2/5 * * * ? *)"}
    "3": {Schedule: "cron(3/5 * * * ? *)"}
    "4": {Schedule: "cron(4/5 * * * ? *)"}
    "6": {Schedule: "cron(1/5 * * * ? *)"}
    "8": {Schedule: "cron(3/5 * * * ? *)"}
    "13": {Schedule: "cron(3/5 * * * ? *)"}

Conditions:
  MakesLogBucket: !Equals [!Ref ExistingLogBucket, ""]
  HasLogPrefix: !Not [!Equals [!Ref LogPrefix, ""]]
  HasLogKey: !Not [!Equals [!Ref LogKeyArn, ""]]
  HasLogGroup: !Not [!Equals [!Ref LogGroupName, ""]]
  HasBodyBucket: !Not [!Equals [!Ref BodyBucket, ""]]
  HasSources: !Not [!Equals [!Ref Sources, ""]]
  HasOrganization: !Not [!Equals [!Ref OrganizationId, ""]]
  ReadsSources: !Or [!Condition HasSources, !Condition HasOrganization]
  HasEmail: !Not [!Equals [!Ref PlatformEmail, ""]]
  HasOwnerTopics: !Not [!Equals [!Ref OwnerTopics, ""]]
  Grades: !Not [!Equals [!Ref JudgeModels, ""]]
  SavesQueries: !Equals [!Ref SaveQueries, "true"]

Rules:
  SourcesNameTheirAccounts:
    RuleCondition: !Not [!Equals [!Ref Sources, ""]]
    Assertions:
      - Assert: !Not [{"Fn::Contains": [!Ref SourceAccounts, ""]}]
        AssertDescription: With Sources, give SourceAccounts too.

Globals:
  Function:
    CodeUri: ../target/lambda/seismo-lambda/bootstrap.zip
    Handler: bootstrap
    Runtime: provided.al2023
    Architectures: [x86_64]
    Environment:
      Variables:
        SEISMO_STACK: !Ref AWS::StackName
        SEISMO_DATA_BUCKET: !Ref DataBucket
        SEISMO_PLATFORM_TOPIC: !Ref PlatformTopic
        SEISMO_OWNER_TOPICS: !Sub arn:${AWS::Partition}:sns:*:${AWS::AccountId}:seismo-*,${OwnerTopics}
        SEISMO_INGEST_QUEUE: !Ref IngestQueue
        SEISMO_WAIT_QUEUE: !Ref WaitQueue
        SEISMO_DEAD_LETTER_QUEUE: !Ref DeadLetterQueue
        SEISMO_LOG_BUCKET: !If [MakesLogBucket, !Ref LogBucket, !Ref ExistingLogBucket]
        SEISMO_LOG_PREFIX: !Ref LogPrefix
        SEISMO_LOG_KEY: !Ref LogKeyArn
        SEISMO_LOG_GROUP: !Ref LogGroupName
        SEISMO_BODY_BUCKET: !Ref BodyBucket
        SEISMO_SOURCES: !Ref Sources
        SEISMO_ORGANIZATION: !Ref OrganizationId
        SEISMO_LATENESS_MINUTES: !Ref LatenessMinutes
        SEISMO_BODY_WAIT_SECONDS: !Ref BodyWaitSeconds
        SEISMO_MAX_VERSIONS: !Ref MaxVersions
        SEISMO_MAX_CALLERS: !Ref MaxCallers

Resources:
  # ---- Buckets. Both outlive the stack.

  DataBucket:
    Type: AWS::S3::Bucket
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      BucketEncryption: {ServerSideEncryptionConfiguration: [{ServerSideEncryptionByDefault: {SSEAlgorithm: AES256}}]}
      OwnershipControls: {Rules: [{ObjectOwnership: BucketOwnerEnforced}]}
      PublicAccessBlockConfiguration:
        {BlockPublicAcls: true, BlockPublicPolicy: true, IgnorePublicAcls: true, RestrictPublicBuckets: true}
      LifecycleConfiguration:
        Rules:
          - {Status: Enabled, Prefix: invocations/, ExpirationInDays: !Ref TableRetentionDays}
          - {Status: Enabled, Prefix: grades/, ExpirationInDays: !Ref TableRetentionDays}
          - {Status: Enabled, Prefix: caller_hourly/, ExpirationInDays: !Ref TableRetentionDays}
          - {Status: Enabled, Prefix: spend_rollup/, ExpirationInDays: !Ref TableRetentionDays}
          - {Status: Enabled, Prefix: awaited/, ExpirationInDays: 30}
          # Longer than a log can wait in the dead-letter queue.
          - {Status: Enabled, Prefix: state/intents/, ExpirationInDays: 30}
          - {Status: Enabled, Prefix: rejected/, ExpirationInDays: 90}
          - {Status: Enabled, Prefix: athena-results/, ExpirationInDays: 7, AbortIncompleteMultipartUpload: {DaysAfterInitiation: 1}}

  DataBucketPolicy:
    Type: AWS::S3::BucketPolicy
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      Bucket: !Ref DataBucket
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Deny
            Principal: "*"
            Action: s3:*
            Resource: [!GetAtt DataBucket.Arn, !Sub "${DataBucket.Arn}/*"]
            Condition: {Bool: {"aws:SecureTransport": "false"}}

  LogBucket:
    Type: AWS::S3::Bucket
    Condition: MakesLogBucket
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      BucketEncryption: {ServerSideEncryptionConfiguration: [{ServerSideEncryptionByDefault: {SSEAlgorithm: AES256}}]}
      OwnershipControls: {Rules: [{ObjectOwnership: BucketOwnerEnforced}]}
      PublicAccessBlockConfiguration:
        {BlockPublicAcls: true, BlockPublicPolicy: true, IgnorePublicAcls: true, RestrictPublicBuckets: true}
      NotificationConfiguration: {EventBridgeConfiguration: {EventBridgeEnabled: true}}
      LifecycleConfiguration:
        Rules:
          - {Status: Enabled, ExpirationInDays: !Ref LogRetentionDays, AbortIncompleteMultipartUpload: {DaysAfterInitiation: 1}}

  LogBucketPolicy:
    Type: AWS::S3::BucketPolicy
    Condition: MakesLogBucket
    Properties:
      Bucket: !Ref LogBucket
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: bedrock.amazonaws.com}
            Action: s3:PutObject
            Resource: !Sub ${LogBucket.Arn}/*AWSLogs/${AWS::AccountId}/BedrockModelInvocationLogs/*
            Condition:
              StringEquals: {"aws:SourceAccount": !Ref "AWS::AccountId"}
              ArnLike: {"aws:SourceArn": !Sub "arn:${AWS::Partition}:bedrock:${AWS::Region}:${AWS::AccountId}:*"}
          - Effect: Deny
            Principal: "*"
            Action: s3:*
            Resource: [!GetAtt LogBucket.Arn, !Sub "${LogBucket.Arn}/*"]
            Condition: {Bool: {"aws:SecureTransport": "false"}}

  # ---- From the logs to the ingest function

  LogObjectRule:
    Type: AWS::Events::Rule
    Properties:
      EventPattern:
        source: [aws.s3]
        detail-type: [Object Created]
        # The default bus may take other accounts' events too.
        account: [!Ref AWS::AccountId]
        detail:
          bucket: {name: [!If [MakesLogBucket, !Ref LogBucket, !Ref ExistingLogBucket]]}
          object:
            key:
              - wildcard: !Sub ["${Prefix}AWSLogs/*/BedrockModelInvocationLogs/*", {Prefix: !If [HasLogPrefix, !Sub "${LogPrefix}/", ""]}]
      Targets: [{Id: ingest, Arn: !GetAtt IngestQueue.Arn}]

  LateBodyRule:
    Type: AWS::Events::Rule
    Condition: HasBodyBucket
    Properties:
      EventPattern:
        source: [aws.s3]
        detail-type: [Object Created]
        account: [!Ref AWS::AccountId]
        detail:
          bucket: {name: [!Ref BodyBucket]}
          object: {key: [{wildcard: "*AWSLogs/*/BedrockModelInvocationLogs/*/data/*"}]}
      Targets: [{Id: ingest, Arn: !GetAtt IngestQueue.Arn}]

  SourceBus:
    Type: AWS::Events::EventBus
    Condition: ReadsSources
    Properties:
      Name: !Ref AWS::StackName
      Policy:
        Version: "2012-10-17"
        Statement:
          - !If
            - HasSources
            - Sid: sources
              Effect: Allow
              Principal: {AWS: !Ref SourceAccounts}
              Action: events:PutEvents
              Resource: !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:event-bus/${AWS::StackName}
            - !Ref AWS::NoValue
          - !If
            - HasOrganization
            - Sid: organization
              Effect: Allow
              Principal: "*"
              Action: events:PutEvents
              Resource: !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:event-bus/${AWS::StackName}
              Condition: {StringEquals: {"aws:PrincipalOrgID": !Ref OrganizationId}}
            - !Ref AWS::NoValue

  # EventBridge refuses a source that starts with `aws.` from anyone but AWS, so S3 itself wrote every field of these events.
  SourceRule:
    Type: AWS::Events::Rule
    Condition: ReadsSources
    Properties:
      EventBusName: !Ref SourceBus
      EventPattern: !If
        - HasOrganization
        - {source: [aws.s3], detail-type: [Object Created]}
        - {source: [aws.s3], detail-type: [Object Created], account: !Ref SourceAccounts}
      Targets: [{Id: ingest, Arn: !GetAtt IngestQueue.Arn}]

  IngestQueue:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: true
      MessageRetentionPeriod: 1209600
      # Six times the function's timeout, and the batching window.
      VisibilityTimeout: 725
      RedrivePolicy: {deadLetterTargetArn: !GetAtt DeadLetterQueue.Arn, maxReceiveCount: 7}

  IngestQueuePolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [!Ref IngestQueue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: events.amazonaws.com}
            Action: sqs:SendMessage
            Resource: !GetAtt IngestQueue.Arn
            Condition:
              ArnEquals:
                aws:SourceArn:
                  - !GetAtt LogObjectRule.Arn
                  - !If [HasBodyBucket, !GetAtt LateBodyRule.Arn, !Ref AWS::NoValue]
                  - !If [ReadsSources, !GetAtt SourceRule.Arn, !Ref AWS::NoValue]
          # For a bucket whose own notifications are sent here, directly or through a topic.
          - Effect: Allow
            Principal: {Service: [s3.amazonaws.com, sns.amazonaws.com]}
            Action: sqs:SendMessage
            Resource: !GetAtt IngestQueue.Arn
            Condition: {StringEquals: {"aws:SourceAccount": !Ref "AWS::AccountId"}}

  WaitQueue:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: true
      DelaySeconds: 30
      MaximumMessageSize: 1048576
      MessageRetentionPeriod: 1209600
      VisibilityTimeout: 725
      RedrivePolicy: {deadLetterTargetArn: !GetAtt DeadLetterQueue.Arn, maxReceiveCount: 7}

  DeadLetterQueue:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: true
      MaximumMessageSize: 1048576
      MessageRetentionPeriod: 1209600

  LogSubscriptionPermission:
    Type: AWS::Lambda::Permission
    Condition: HasLogGroup
    Properties:
      FunctionName: !Ref Ingest
      Action: lambda:InvokeFunction
      Principal: logs.amazonaws.com
      SourceAccount: !Ref AWS::AccountId
      SourceArn: !Sub arn:${AWS::Partition}:logs:${AWS::Region}:${AWS::AccountId}:log-group:${LogGroupName}:*

  LogSubscription:
    Type: AWS::Logs::SubscriptionFilter
    Condition: HasLogGroup
    DependsOn: LogSubscriptionPermission
    Properties:
      LogGroupName: !Ref LogGroupName
      FilterPattern: ""
      DestinationArn: !GetAtt Ingest.Arn

  # ---- Functions. One binary serves both.

  Ingest:
    Type: AWS::Serverless::Function
    DependsOn: IngestLogs
    Properties:
      FunctionName: !Sub ${AWS::StackName}-ingest
      Description: Reads, checks and prices log records, and stages their rows.
      Role: !GetAtt IngestRole.Arn
      MemorySize: 256
      Timeout: 120
      # Each thread may hold an overflow body of 25 MB, and twice that while parsing it.
      Environment: {Variables: {SEISMO_FUNCTION: ingest, RAYON_NUM_THREADS: "2"}}
      # It writes to the wait queue that feeds it. Lambda would take that for a runaway loop and drop the messages,
      # so the function counts the rounds itself.
      RecursiveLoop: Allow
      # A subscription invokes it asynchronously, with no queue in front.
      DeadLetterQueue: {Type: SQS, TargetArn: !GetAtt DeadLetterQueue.Arn}
      Events:
        Objects:
          Type: SQS
          Properties:
            Queue: !GetAtt IngestQueue.Arn
            BatchSize: 10
            MaximumBatchingWindowInSeconds: 5
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: {MaximumConcurrency: !Ref IngestConcurrency}
        Waiting:
          Type: SQS
          Properties:
            Queue: !GetAtt WaitQueue.Arn
            BatchSize: 10
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: {MaximumConcurrency: !Ref IngestConcurrency}

  IngestLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /aws/lambda/${AWS::StackName}-ingest
      RetentionInDays: 30

  IngestRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      Policies:
        - PolicyName: ingest
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt IngestLogs.Arn
              - Effect: Allow
                Action: cloudwatch:PutMetricData
                Resource: "*"
                Condition: {StringEquals: {"cloudwatch:namespace": !Sub "Seismo/${AWS::StackName}"}}
              - Effect: Allow
                Action: s3:ListBucket
                Resource: !GetAtt DataBucket.Arn
              - Effect: Allow
                Action: s3:GetObject
                Resource:
                  - !Sub ${DataBucket.Arn}/awaited/*
                  - !Sub ${DataBucket.Arn}/project/*
                  - !Sub ${DataBucket.Arn}/state/models/*
                  - !Sub ${DataBucket.Arn}/state/hash-key.json
              - Effect: Allow
                Action: s3:PutObject
                Resource:
                  - !Sub ${DataBucket.Arn}/awaited/*
                  - !Sub ${DataBucket.Arn}/staging/*
                  - !Sub ${DataBucket.Arn}/rejected/*
                  - !Sub ${DataBucket.Arn}/state/models/*
                  - !Sub ${DataBucket.Arn}/state/hash-key.json
              - Effect: Allow
                Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:GetQueueAttributes, sqs:ChangeMessageVisibility]
                Resource: [!GetAtt IngestQueue.Arn, !GetAtt WaitQueue.Arn]
              - Effect: Allow
                Action: sqs:SendMessage
                Resource: [!GetAtt WaitQueue.Arn, !GetAtt DeadLetterQueue.Arn]
              - Effect: Allow
                Action: s3:GetObject
                Resource: !Sub
                  - arn:${AWS::Partition}:s3:::${Logs}/*AWSLogs/*/BedrockModelInvocationLogs/*
                  - Logs: !If [MakesLogBucket, !Ref LogBucket, !Ref ExistingLogBucket]
              # Without this, S3 answers 403 for a key that is not there.
              - Effect: Allow
                Action: s3:ListBucket
                Resource: !Sub ["arn:${AWS::Partition}:s3:::${Logs}", {Logs: !If [MakesLogBucket, !Ref LogBucket, !Ref ExistingLogBucket]}]
              - !If
                - HasLogKey
                - Effect: Allow
                  Action: kms:Decrypt
                  Resource: !Ref LogKeyArn
                  Condition: {StringEquals: {"kms:ViaService": !Sub "s3.${AWS::Region}.amazonaws.com"}}
                - !Ref AWS::NoValue
              - Effect: Allow
                Action: bedrock:GetInferenceProfile
                Resource: !Sub arn:${AWS::Partition}:bedrock:${AWS::Region}:${AWS::AccountId}:application-inference-profile/*
              - Effect: Allow
                Action: bedrock:GetPrompt
                Resource: !Sub arn:${AWS::Partition}:bedrock:${AWS::Region}:${AWS::AccountId}:prompt/*
              # To find the record of a body that came late.
              - !If
                - HasLogGroup
                - Effect: Allow
                  Action: logs:FilterLogEvents
                  Resource: !Sub arn:${AWS::Partition}:logs:${AWS::Region}:${AWS::AccountId}:log-group:${LogGroupName}:*
                - !Ref AWS::NoValue
              - !If
                - HasBodyBucket
                - Effect: Allow
                  Action: [s3:GetObject, s3:ListBucket]
                  Resource:
                    - !Sub arn:${AWS::Partition}:s3:::${BodyBucket}
                    - !Sub arn:${AWS::Partition}:s3:::${BodyBucket}/*AWSLogs/*/BedrockModelInvocationLogs/*
                - !Ref AWS::NoValue
              - !If
                - HasSources
                - Effect: Allow
                  Action: sts:AssumeRole
                  Resource: !Sub arn:${AWS::Partition}:iam::*:role/${AWS::StackName}-reader-*
                  Condition: {StringEquals: {"aws:ResourceAccount": !Ref SourceAccounts}}
                - !Ref AWS::NoValue
              - !If
                - HasOrganization
                - Effect: Allow
                  Action: sts:AssumeRole
                  Resource: !Sub arn:${AWS::Partition}:iam::*:role/${AWS::StackName}-reader-*
                  Condition: {StringEquals: {"aws:ResourceOrgID": !Ref OrganizationId}}
                - !Ref AWS::NoValue

  Tick:
    Type: AWS::Serverless::Function
    DependsOn: TickLogs
    Properties:
      FunctionName: !Sub ${AWS::StackName}-tick
      Description: Commits staged rows, decides closed periods, tells owners, publishes metrics and reconciles alarms.
      Role: !GetAtt TickRole.Arn
      MemorySize: 1769
      Timeout: 280
      # The next run is the retry.
      EventInvokeConfig: {MaximumRetryAttempts: 0}
      Environment: {Variables: {SEISMO_FUNCTION: tick, RAYON_NUM_THREADS: "16"}}
      Events:
        Schedule:
          Type: Schedule
          Properties: {Schedule: !FindInMap [Lateness, !Ref LatenessMinutes, Schedule]}

  TickLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /aws/lambda/${AWS::StackName}-tick
      RetentionInDays: 30

  TickRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      Policies:
        - PolicyName: tick
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt TickLogs.Arn
              - Effect: Allow
                Action: cloudwatch:PutMetricData
                Resource: "*"
                Condition: {StringEquals: {"cloudwatch:namespace": !Sub "Seismo/${AWS::StackName}"}}
              - Effect: Allow
                Action: s3:ListBucket
                Resource: !GetAtt DataBucket.Arn
              - Effect: Allow
                Action: s3:GetObject
                Resource:
                  - !Sub ${DataBucket.Arn}/project/*
                  - !Sub ${DataBucket.Arn}/staging/*
                  - !Sub ${DataBucket.Arn}/invocations/*
                  - !Sub ${DataBucket.Arn}/caller_hourly/*
                  - !Sub ${DataBucket.Arn}/spend_rollup/*
                  - !Sub ${DataBucket.Arn}/findings/*
                  - !Sub ${DataBucket.Arn}/grades/*
                  - !Sub ${DataBucket.Arn}/state/*
              - Effect: Allow
                Action: s3:PutObject
                Resource:
                  - !Sub ${DataBucket.Arn}/invocations/*
                  - !Sub ${DataBucket.Arn}/caller_hourly/*
                  - !Sub ${DataBucket.Arn}/spend_rollup/*
                  - !Sub ${DataBucket.Arn}/findings/*
                  - !Sub ${DataBucket.Arn}/state/alarms.json
                  - !Sub ${DataBucket.Arn}/state/checkpoints/*
                  - !Sub ${DataBucket.Arn}/state/deployment.json
                  - !Sub ${DataBucket.Arn}/state/grading/*
                  - !Sub ${DataBucket.Arn}/state/hash-key.json
                  - !Sub ${DataBucket.Arn}/state/intents/*
                  - !Sub ${DataBucket.Arn}/state/rollup-due/*
                  - !Sub ${DataBucket.Arn}/state/upgraded.json
              - Effect: Allow
                Action: s3:DeleteObject
                Resource:
                  - !Sub ${DataBucket.Arn}/staging/*
                  - !Sub ${DataBucket.Arn}/caller_hourly/*
                  - !Sub ${DataBucket.Arn}/spend_rollup/*
                  - !Sub ${DataBucket.Arn}/state/checkpoints/*
                  - !Sub ${DataBucket.Arn}/state/intents/*
                  - !Sub ${DataBucket.Arn}/state/rollup-due/*
              - Effect: Allow
                Action: cloudwatch:DescribeAlarms
                Resource: !Sub arn:${AWS::Partition}:cloudwatch:${AWS::Region}:${AWS::AccountId}:alarm:*
              - Effect: Allow
                Action: [cloudwatch:PutMetricAlarm, cloudwatch:DeleteAlarms]
                Resource: !Sub arn:${AWS::Partition}:cloudwatch:${AWS::Region}:${AWS::AccountId}:alarm:seismo/${AWS::StackName}/*
              # The addresses of owners' channels and pagers. A sidecar can name no other secret.
              - Effect: Allow
                Action: secretsmanager:GetSecretValue
                Resource: !Sub arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:seismo/*
              - Effect: Allow
                Action: sns:Publish
                Resource: [!Ref PlatformTopic, !Sub "arn:${AWS::Partition}:sns:*:${AWS::AccountId}:seismo-*"]
              - !If
                - HasOwnerTopics
                - {Effect: Allow, Action: "sns:Publish", Resource: !Split [",", !Ref OwnerTopics]}
                - !Ref AWS::NoValue

  # Grading reads calls' text from the logs, and sends it to a judge.
  GradingPolicy:
    Type: AWS::IAM::Policy
    Condition: Grades
    Properties:
      PolicyName: grade
      Roles: [!Ref TickRole]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          # Some models are authorised against the account's default project as well.
          - Effect: Allow
            Action: bedrock:InvokeModel
            Resource: !Split [",", !Sub "${JudgeModels},arn:${AWS::Partition}:bedrock:*:${AWS::AccountId}:project/default"]
          - {Effect: Allow, Action: "s3:PutObject", Resource: !Sub "${DataBucket.Arn}/grades/*"}
          - Effect: Allow
            Action: [s3:GetObject, s3:ListBucket]
            Resource: !Split
              - ","
              - !Sub
                - ${S3}${Logs},${S3}${Logs}/${Keys},${S3}${Bodies},${S3}${Bodies}/${Keys}
                - S3: !Sub "arn:${AWS::Partition}:s3:::"
                  Keys: "*AWSLogs/*/BedrockModelInvocationLogs/*"
                  Logs: !If [MakesLogBucket, !Ref LogBucket, !Ref ExistingLogBucket]
                  Bodies: !If [HasBodyBucket, !Ref BodyBucket, !If [MakesLogBucket, !Ref LogBucket, !Ref ExistingLogBucket]]
          - !If
            - HasLogKey
            - Effect: Allow
              Action: kms:Decrypt
              Resource: !Ref LogKeyArn
              Condition: {StringEquals: {"kms:ViaService": !Sub "s3.${AWS::Region}.amazonaws.com"}}
            - !Ref AWS::NoValue
          - !If
            - HasLogGroup
            - Effect: Allow
              Action: logs:FilterLogEvents
              Resource: !Sub arn:${AWS::Partition}:logs:${AWS::Region}:${AWS::AccountId}:log-group:${LogGroupName}:*
            - !Ref AWS::NoValue
          - !If
            - HasSources
            - Effect: Allow
              Action: sts:AssumeRole
              Resource: !Sub arn:${AWS::Partition}:iam::*:role/${AWS::StackName}-reader-*
              Condition: {StringEquals: {"aws:ResourceAccount": !Ref SourceAccounts}}
            - !Ref AWS::NoValue
          - !If
            - HasOrganization
            - Effect: Allow
              Action: sts:AssumeRole
              Resource: !Sub arn:${AWS::Partition}:iam::*:role/${AWS::StackName}-reader-*
              Condition: {StringEquals: {"aws:ResourceOrgID": !Ref OrganizationId}}
            - !Ref AWS::NoValue

  # ---- The pipeline watches itself

  # Not encrypted: CloudWatch cannot publish through SNS's own key, and no message holds prompt or response text.
  PlatformTopic:
    Type: AWS::SNS::Topic

  PlatformTopicPolicy:
    Type: AWS::SNS::TopicPolicy
    Properties:
      Topics: [!Ref PlatformTopic]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: cloudwatch.amazonaws.com}
            Action: sns:Publish
            Resource: !Ref PlatformTopic
            Condition:
              StringEquals: {"aws:SourceAccount": !Ref "AWS::AccountId"}
              ArnLike: {"aws:SourceArn": !Sub "arn:${AWS::Partition}:cloudwatch:${AWS::Region}:${AWS::AccountId}:alarm:*"}

  PlatformSubscription:
    Type: AWS::SNS::Subscription
    Condition: HasEmail
    Properties: {TopicArn: !Ref PlatformTopic, Protocol: email, Endpoint: !Ref PlatformEmail}

  HeartbeatAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}/heartbeat
      AlarmDescription: !Sub >-
        No scheduled run has succeeded for 15 minutes, so owners may not be paged.
        Run `seismo doctor --data s3://${DataBucket}`.
      Namespace: !Sub Seismo/${AWS::StackName}
      MetricName: Heartbeat
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 3
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      TreatMissingData: breaching
      # A new stack has had no run yet.
      WarmUpConfiguration: {WarmUpPeriodDurationInMinutes: 20}
      AlarmActions: [!Ref PlatformTopic]

  QueueAgeAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}/queue-age
      AlarmDescription: !Sub >-
        Logs have waited over 15 minutes to be read, and are too late to page. Look for failures
        in /aws/lambda/${AWS::StackName}-ingest, or raise IngestConcurrency.
      Namespace: AWS/SQS
      Dimensions: [{Name: QueueName, Value: !GetAtt IngestQueue.QueueName}]
      MetricName: ApproximateAgeOfOldestMessage
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      # Above the visibility timeout, so that one retry does not set it off.
      Threshold: 900
      TreatMissingData: notBreaching
      AlarmActions: [!Ref PlatformTopic]

  DeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}/dead-letters
      AlarmDescription: !Sub >-
        Some logs could not be read. Fix the cause shown in /aws/lambda/${AWS::StackName}-ingest, then
        run `seismo redrive --data s3://${DataBucket}` within 14 days.
      Namespace: AWS/SQS
      Dimensions: [{Name: QueueName, Value: !GetAtt DeadLetterQueue.QueueName}]
      MetricName: ApproximateNumberOfMessagesVisible
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref PlatformTopic]

  RejectedAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}/rejected
      AlarmDescription: !Sub >-
        Some records were unreadable. Each place and cause is in s3://${DataBucket}/rejected/.
      Namespace: !Sub Seismo/${AWS::StackName}
      MetricName: Rejected
      Statistic: Maximum
      Period: 3600
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref PlatformTopic]

  UnpricedAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}/unpriced
      AlarmDescription: >-
        Some calls have no price and are missing from the spend. Their cost_note says why; fix
        seismo.yaml, then run `seismo sync` and `seismo reprice`.
      Namespace: !Sub Seismo/${AWS::StackName}
      MetricName: Unpriced
      Statistic: Maximum
      Period: 86400
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref PlatformTopic]

  LateAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}/late
      AlarmDescription: >-
        For half an hour, over a fifth of calls have arrived after their period was decided, and could not page.
        Raise LatenessMinutes.
      Namespace: !Sub Seismo/${AWS::StackName}
      MetricName: LateShare
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 6
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0.2
      TreatMissingData: notBreaching
      AlarmActions: [!Ref PlatformTopic]

  SilentSourceAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}/silent-source
      AlarmDescription: !Sub >-
        An account and region that was steady has stopped sending logs.
        Run `seismo doctor --data s3://${DataBucket}`.
      Namespace: !Sub Seismo/${AWS::StackName}
      MetricName: SilentSources
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: ignore
      AlarmActions: [!Ref PlatformTopic]

  # Among many sources one is often silent, which holds the alarm above in alarm and so keeps it quiet.
  MoreSilentSourcesAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: ReadsSources
    Properties:
      AlarmName: !Sub ${AWS::StackName}/more-silent-sources
      AlarmDescription: !Sub >-
        Another account and region has stopped sending logs, while an earlier one is still silent.
        Run `seismo sources list --data s3://${DataBucket}`.
      Namespace: !Sub Seismo/${AWS::StackName}
      MetricName: MoreSilentSources
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref PlatformTopic]

  UncheckedAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}/unchecked
      AlarmDescription: !Sub >-
        A caller's responses have stopped being checked, so it cannot page.
        Run `seismo doctor --data s3://${DataBucket}`.
      Namespace: !Sub Seismo/${AWS::StackName}
      MetricName: UncheckedCallers
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: ignore
      AlarmActions: [!Ref PlatformTopic]

  # Searches find new callers and versions by themselves, and those of the last two weeks, which REMOVE_EMPTY leaves out.
  Dashboard:
    Type: AWS::CloudWatch::Dashboard
    Properties:
      DashboardName: !Sub ${AWS::StackName}-${AWS::Region}
      DashboardBody: !Sub |
        {"start": "-PT3H", "periodOverride": "inherit", "widgets": [
          {"type": "metric", "width": 8, "height": 5, "properties": {"title": "Wrong now", "view": "singleValue", "region": "${AWS::Region}", "period": 300, "stat": "Maximum",
            "metrics": [["Seismo/${AWS::StackName}", "OpenIncidents", {"label": "Open incidents"}],
              ["Seismo/${AWS::StackName}", "SilentSources", {"label": "Silent sources"}],
              ["Seismo/${AWS::StackName}", "UncheckedCallers", {"label": "Unchecked callers"}]]}},
          {"type": "log", "width": 16, "height": 5, "properties": {"title": "What is wrong, newest first", "view": "table", "region": "${AWS::Region}",
            "query": "SOURCE '${TickLogs}' | filter event = 'wrong' | stats latest(detail) as state, fromMillis(latest(@timestamp)) as last_seen by what | sort last_seen desc"}},
          {"type": "alarm", "width": 24, "height": 2, "properties": {"title": "The pipeline itself: if any is red, the rest of this page may be stale",
            "alarms": ["${HeartbeatAlarm.Arn}", "${QueueAgeAlarm.Arn}", "${DeadLettersAlarm.Arn}",
              "${RejectedAlarm.Arn}", "${UnpricedAlarm.Arn}", "${LateAlarm.Arn}", "${SilentSourceAlarm.Arn}", "${UncheckedAlarm.Arn}"]}},
          {"type": "metric", "width": 12, "height": 6, "properties": {"title": "Pass rate, ten lowest versions", "region": "${AWS::Region}", "period": 300,
            "metrics": [[{"id": "e1", "label": "", "expression": "SORT(REMOVE_EMPTY(SEARCH('Namespace=\"Seismo/${AWS::StackName}\" MetricName=\"PassRate\"', 'Minimum', 300)), MIN, ASC, 10)"}]], "yAxis": {"left": {"max": 1}}}},
          {"type": "metric", "width": 12, "height": 6, "properties": {"title": "Failed checks, by version", "region": "${AWS::Region}", "period": 300,
            "metrics": [[{"id": "e1", "label": "", "expression": "SORT(REMOVE_EMPTY(SEARCH('Namespace=\"Seismo/${AWS::StackName}\" MetricName=\"Failed\"', 'Maximum', 300)), SUM, DESC, 10)"}]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Errors, by caller", "region": "${AWS::Region}", "period": 300,
            "metrics": [[{"id": "e1", "label": "", "expression": "SORT(REMOVE_EMPTY(SEARCH('{\"Seismo/${AWS::StackName}\",Caller} MetricName=\"Errors\"', 'Maximum', 300)), SUM, DESC, 10)"}]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {"title": "p95 latency in ms, by caller", "region": "${AWS::Region}", "period": 300,
            "metrics": [[{"id": "e1", "label": "", "expression": "SORT(REMOVE_EMPTY(SEARCH('{\"Seismo/${AWS::StackName}\",Caller} MetricName=\"LatencyP95\"', 'Maximum', 300)), MAX, DESC, 10)"}]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Dollars in five minutes, by caller", "region": "${AWS::Region}", "period": 300,
            "metrics": [[{"id": "e1", "label": "", "expression": "SORT(REMOVE_EMPTY(SEARCH('{\"Seismo/${AWS::StackName}\",Caller} MetricName=\"CostUsd\"', 'Maximum', 300)), SUM, DESC, 10)"}]]}},
          {"type": "metric", "width": 12, "height": 6, "properties": {"title": "Calls, by caller", "region": "${AWS::Region}", "period": 300,
            "metrics": [[{"id": "e1", "label": "", "expression": "SORT(REMOVE_EMPTY(SEARCH('{\"Seismo/${AWS::StackName}\",Caller} MetricName=\"Calls\"', 'Maximum', 300)), SUM, DESC, 10)"}]]}},
          {"type": "metric", "width": 12, "height": 6, "properties": {"title": "Pipeline", "region": "${AWS::Region}", "period": 300, "stat": "Maximum",
            "metrics": [["Seismo/${AWS::StackName}", "Calls"],
              ["Seismo/${AWS::StackName}", "LateShare", {"yAxis": "right"}],
              ["Seismo/${AWS::StackName}", "Unpriced"],
              ["Seismo/${AWS::StackName}", "Rejected"]]}}
        ]}

  # ---- Athena

  Database:
    Type: AWS::Glue::Database
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      CatalogId: !Ref AWS::AccountId
      DatabaseInput: {Name: !Ref DatabaseName}

  InvocationsTable:
    Type: AWS::Glue::Table
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      CatalogId: !Ref AWS::AccountId
      DatabaseName: !Ref Database
      TableInput:
        Name: invocations
        Description: One row for each Bedrock call.
        TableType: EXTERNAL_TABLE
        PartitionKeys: [{Name: day, Type: string}]
        Parameters:
          classification: parquet
          projection.enabled: "true"
          projection.day.type: date
          projection.day.format: yyyy-MM-dd
          projection.day.range: !Sub ${FirstDay},NOW+1DAYS
          projection.day.interval: "1"
          projection.day.interval.unit: DAYS
          storage.location.template: !Sub "s3://${DataBucket}/invocations/day=${!day}/"
        StorageDescriptor:
          Location: !Sub s3://${DataBucket}/invocations/
          InputFormat: org.apache.hadoop.hive.ql.io.parquet.MapredParquetInputFormat
          OutputFormat: org.apache.hadoop.hive.ql.io.parquet.MapredParquetOutputFormat
          SerdeInfo: {SerializationLibrary: org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe}
          NumberOfBuckets: -1
          Columns:
            - {Name: request_id, Type: string}
            - {Name: started_at, Type: timestamp}
            - {Name: committed_at, Type: timestamp}
            - {Name: environment, Type: string}
            - {Name: traffic, Type: string}
            - {Name: account_id, Type: string}
            - {Name: region, Type: string}
            - {Name: inference_region, Type: string}
            - {Name: operation, Type: string}
            - {Name: model_id, Type: string}
            - {Name: model, Type: string}
            - {Name: routing, Type: string}
            - {Name: service_tier, Type: string}
            - {Name: identity_arn, Type: string}
            - {Name: principal, Type: string}
            - {Name: session_name, Type: string}
            - {Name: caller, Type: string}
            - {Name: caller_source, Type: string}
            - {Name: team, Type: string}
            - {Name: prompt, Type: string}
            - {Name: prompt_version, Type: string}
            - {Name: request_metadata, Type: "map<string,string>"}
            - {Name: system_hash, Type: string}
            - {Name: input_hash, Type: string}
            - {Name: input_tokens, Type: bigint}
            - {Name: output_tokens, Type: bigint}
            - {Name: cache_read_tokens, Type: bigint}
            - {Name: cache_write_tokens, Type: bigint}
            - {Name: cache_write_1h_tokens, Type: bigint}
            - {Name: cost_usd, Type: "decimal(24,12)"}
            - {Name: guardrail_cost_usd, Type: "decimal(24,12)"}
            - {Name: list_cost_usd, Type: "decimal(24,12)"}
            - {Name: cache_savings_usd, Type: "decimal(24,12)"}
            - {Name: billing_units, Type: "map<string,bigint>"}
            - {Name: performance_config, Type: string}
            - {Name: response_model, Type: string}
            - {Name: price_version, Type: string}
            - {Name: cost_status, Type: string}
            - {Name: cost_note, Type: string}
            - {Name: latency_ms, Type: bigint}
            - {Name: first_byte_ms, Type: bigint}
            - {Name: outcome, Type: string}
            - {Name: error_code, Type: string}
            - {Name: stop_reason, Type: string}
            - {Name: response_chars, Type: bigint}
            - {Name: verdict, Type: string}
            - {Name: failed_checks, Type: "array<string>"}
            - {Name: skip_reason, Type: string}
            - {Name: source, Type: string}
            - {Name: missing_fields, Type: "array<string>"}
            - {Name: message_count, Type: bigint}
            - {Name: tool_count, Type: bigint}
            - {Name: attachment_count, Type: bigint}
            - {Name: system_chars, Type: bigint}
            - {Name: max_tokens, Type: bigint}
            - {Name: temperature, Type: double}
            - {Name: conversation_hash, Type: string}
            - {Name: template_hash, Type: string}
            - {Name: template_parts, Type: string}
            - {Name: refused, Type: boolean}
            - {Name: language, Type: string}
            - {Name: tools_called, Type: "array<string>"}
            - {Name: answer_form, Type: string}
            - {Name: opening_hash, Type: string}
            - {Name: answer_fields, Type: string}
            - {Name: contract_hash, Type: string}
            - {Name: forgotten, Type: boolean}
            - {Name: request_settings, Type: string}
            - {Name: tool_definitions, Type: string}
            - {Name: system_traits, Type: string}
            - {Name: user_chars, Type: bigint}
            - {Name: user_traits, Type: string}
            - {Name: tool_results, Type: bigint}
            - {Name: tool_errors, Type: bigint}
            - {Name: result_chars, Type: bigint}
            - {Name: result_traits, Type: string}
            - {Name: answer_traits, Type: string}
            - {Name: argument_chars, Type: bigint}
            - {Name: argument_traits, Type: string}
            - {Name: abstained, Type: boolean}
            - {Name: question_overlap, Type: double}
            - {Name: unsourced_numbers, Type: bigint}
            - {Name: invalid_tool_calls, Type: bigint}
            - {Name: repeated_tool_calls, Type: bigint}
            - {Name: possible_prompts, Type: "array<string>"}
            - {Name: messages_hash, Type: string}
            - {Name: history_hash, Type: string}
            - {Name: exchange_hash, Type: string}
            - {Name: previous_exchange_hash, Type: string}
            - {Name: tools_hash, Type: string}
            - {Name: tool_calls_hash, Type: string}

  FindingsTable:
    Type: AWS::Glue::Table
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      CatalogId: !Ref AWS::AccountId
      DatabaseName: !Ref Database
      TableInput:
        Name: findings
        Description: One row for each page and notice, with who was told and how it ended.
        TableType: EXTERNAL_TABLE
        PartitionKeys: []
        Parameters:
          classification: parquet
        StorageDescriptor:
          Location: !Sub s3://${DataBucket}/findings/
          InputFormat: org.apache.hadoop.hive.ql.io.parquet.MapredParquetInputFormat
          OutputFormat: org.apache.hadoop.hive.ql.io.parquet.MapredParquetOutputFormat
          SerdeInfo: {SerializationLibrary: org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe}
          NumberOfBuckets: -1
          Columns:
            - {Name: finding_id, Type: string}
            - {Name: kind, Type: string}
            - {Name: mode, Type: string}
            - {Name: prompt, Type: string}
            - {Name: version, Type: string}
            - {Name: environment, Type: string}
            - {Name: caller, Type: string}
            - {Name: team, Type: string}
            - {Name: since, Type: timestamp}
            - {Name: opened_at, Type: timestamp}
            - {Name: ended_at, Type: timestamp}
            - {Name: ending, Type: string}
            - {Name: notified_at, Type: timestamp}
            - {Name: summary, Type: string}
            - {Name: details, Type: string}

  GradesTable:
    Type: AWS::Glue::Table
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      CatalogId: !Ref AWS::AccountId
      DatabaseName: !Ref Database
      TableInput:
        Name: grades
        Description: A judge's score for one call on one criterion.
        TableType: EXTERNAL_TABLE
        PartitionKeys: [{Name: day, Type: string}]
        Parameters:
          classification: parquet
          projection.enabled: "true"
          projection.day.type: date
          projection.day.format: yyyy-MM-dd
          projection.day.range: !Sub ${FirstDay},NOW+1DAYS
          projection.day.interval: "1"
          projection.day.interval.unit: DAYS
          storage.location.template: !Sub "s3://${DataBucket}/grades/day=${!day}/"
        StorageDescriptor:
          Location: !Sub s3://${DataBucket}/grades/
          InputFormat: org.apache.hadoop.hive.ql.io.parquet.MapredParquetInputFormat
          OutputFormat: org.apache.hadoop.hive.ql.io.parquet.MapredParquetOutputFormat
          SerdeInfo: {SerializationLibrary: org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe}
          NumberOfBuckets: -1
          Columns:
            - {Name: request_id, Type: string}
            - {Name: started_at, Type: timestamp}
            - {Name: environment, Type: string}
            - {Name: prompt, Type: string}
            - {Name: prompt_version, Type: string}
            - {Name: criterion, Type: string}
            - {Name: score, Type: bigint}
            - {Name: weight, Type: double}
            - {Name: judge_model, Type: string}
            - {Name: criterion_hash, Type: string}
            - {Name: graded_at, Type: timestamp}
            - {Name: counted_at, Type: timestamp}

  CallerHourlyTable:
    Type: AWS::Glue::Table
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      CatalogId: !Ref AWS::AccountId
      DatabaseName: !Ref Database
      TableInput:
        Name: caller_hourly
        Description: Calls summed by closed hour, caller, prompt and model.
        TableType: EXTERNAL_TABLE
        PartitionKeys: [{Name: day, Type: string}]
        Parameters:
          classification: parquet
          projection.enabled: "true"
          projection.day.type: date
          projection.day.format: yyyy-MM-dd
          projection.day.range: !Sub ${FirstDay},NOW+1DAYS
          projection.day.interval: "1"
          projection.day.interval.unit: DAYS
          storage.location.template: !Sub "s3://${DataBucket}/caller_hourly/day=${!day}/"
        StorageDescriptor:
          Location: !Sub s3://${DataBucket}/caller_hourly/
          InputFormat: org.apache.hadoop.hive.ql.io.parquet.MapredParquetInputFormat
          OutputFormat: org.apache.hadoop.hive.ql.io.parquet.MapredParquetOutputFormat
          SerdeInfo: {SerializationLibrary: org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe}
          NumberOfBuckets: -1
          Columns:
            - {Name: hour, Type: timestamp}
            - {Name: account_id, Type: string}
            - {Name: region, Type: string}
            - {Name: environment, Type: string}
            - {Name: traffic, Type: string}
            - {Name: caller, Type: string}
            - {Name: team, Type: string}
            - {Name: prompt, Type: string}
            - {Name: prompt_version, Type: string}
            - {Name: model, Type: string}
            - {Name: calls, Type: bigint}
            - {Name: errors, Type: bigint}
            - {Name: input_tokens, Type: bigint}
            - {Name: output_tokens, Type: bigint}
            - {Name: cache_read_tokens, Type: bigint}
            - {Name: cache_write_tokens, Type: bigint}
            - {Name: cache_write_1h_tokens, Type: bigint}
            - {Name: cost_usd, Type: "decimal(24,12)"}
            - {Name: unpriced_calls, Type: bigint}
            - {Name: latency_calls, Type: bigint}
            - {Name: latency_sum_ms, Type: bigint}
            - {Name: latency_p50_ms, Type: bigint}
            - {Name: latency_p95_ms, Type: bigint}
            - {Name: latency_p99_ms, Type: bigint}
            - {Name: checked, Type: bigint}
            - {Name: passed, Type: bigint}

  WorkGroup:
    Type: AWS::Athena::WorkGroup
    Properties:
      Name: !Ref AWS::StackName
      RecursiveDeleteOption: true
      WorkGroupConfiguration:
        EnforceWorkGroupConfiguration: true
        ResultConfiguration:
          OutputLocation: !Sub s3://${DataBucket}/athena-results/
          EncryptionConfiguration: {EncryptionOption: SSE_S3}

  Queries:
    Type: AWS::CloudFormation::Stack
    Condition: SavesQueries
    Properties:
      TemplateURL: queries.yaml
      Parameters: {Database: !Ref Database, WorkGroup: !Ref WorkGroup, CostReportTable: !Ref CostReportTable}
    Metadata:
      # `sam deploy` uploads the file.
      cfn-lint: {config: {ignore_checks: [W3002]}}

Outputs:
  Data:
    Description: DATA for seismo's commands
    Value: !Sub s3://${DataBucket}
  DataBucket:
    Description: For the release stack
    Value: !Ref DataBucket
  LogBucket:
    Value: !If [MakesLogBucket, !Ref LogBucket, !Ref ExistingLogBucket]
  PlatformTopic:
    Value: !Ref PlatformTopic
  IngestQueueArn:
    Description: For a bucket's own notifications, where EventBridge is not wanted
    Value: !GetAtt IngestQueue.Arn
  IngestRoleArn:
    Description: For source stacks, and for a KMS key's policy
    Value: !GetAtt IngestRole.Arn
  TickRoleArn:
    Description: For the policy of an owner's topic in another account, or of its KMS key
    Value: !GetAtt TickRole.Arn
  Dashboard:
    Value: !Sub https://console.aws.amazon.com/cloudwatch/home?region=${AWS::Region}#dashboards/dashboard/${Dashboard}
