AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: decision-eval, a code-based evaluator for Bedrock AgentCore Evaluations (docs/deploy.md)

Metadata:
  cfn-lint:
    config:
      # Empty defaults reach resources only in combinations that the Rules below refuse.
      ignore_checks: [W1030, W1033]

Parameters:
  Backend:
    Type: String
    AllowedValues: [jev, decider]
    Description: Where trace text is sent. Jev is outside AWS.
  JevApiKey:
    Type: String
    Default: ""
    NoEcho: true
    Description: Put into a new secret in Secrets Manager.
  JevSecretArn:
    Type: String
    Default: ""
    Description: A secret of your own that holds the key as plain text, in place of JevApiKey.
  JevSecretKmsKeyArn:
    Type: String
    Default: ""
    Description: The customer-managed key of that secret, or the key to encrypt the new one with.
  BaseUrl:
    Type: String
    Default: ""
    Description: Decider's URL, or a gateway to Jev.
  Model:
    Type: String
    Default: ""
    Description: Empty for the pinned default.
  Window:
    Type: String
    Default: ""
    AllowedPattern: "[0-9]*"
    Description: The model's window in tokens. Empty to ask the server, or use 4096.
  DeciderHost:
    Type: String
    Default: http
    AllowedValues: [http, sagemaker, lambda_url]
  DeciderArn:
    Type: String
    Default: ""
    Description: The SageMaker endpoint, or the function behind the Lambda URL.
  SubnetIds:
    Type: String
    Default: ""
    Description: Comma-separated, to reach Decider in a VPC. They need a route to DynamoDB, and to SQS and S3 if used.
  SecurityGroupIds:
    Type: String
    Default: ""
    Description: Comma-separated.
  NamePrefix:
    Type: String
    Default: decision_eval
    AllowedPattern: "[a-zA-Z][a-zA-Z0-9_]{0,29}"
    Description: Starts the evaluators' names, which must be unique in the account.
  FunctionTimeout:
    Type: Number
    Default: 120
    MinValue: 5
    MaxValue: 300
  LogRetentionDays:
    Type: Number
    Default: 30
    AllowedValues: [1, 3, 5, 7, 14, 30, 60, 90, 180, 365, 731, 1827, 3653]
  AgentServiceName:
    Type: String
    Default: ""
    Description: Turns online scoring on for this agent, such as my_agent.DEFAULT.
  AgentLogGroups:
    Type: CommaDelimitedList
    Default: ""
    Description: The agent's log groups, for online scoring and the cascade.
  SamplingPercentage:
    Type: Number
    Default: 10
    MinValue: 0.01
    MaxValue: 100
  SessionTimeoutMinutes:
    Type: Number
    Default: 15
    MinValue: 1
    MaxValue: 1440
    Description: A session is scored once it has been idle this long.
  OnlineEvaluators:
    Type: String
    Default: session
    AllowedValues: [session, turn, tool_call, "turn,tool_call", "session,turn,tool_call"]
  Cascade:
    Type: String
    Default: "false"
    AllowedValues: ["false", "true"]
    Description: Send flagged targets to AgentCore's LLM judges, which are billed.
  JudgeFunctionArns:
    Type: String
    Default: ""
    Description: Comma-separated. The functions or aliases behind any code-based evaluators that the cascade calls.
  JudgeKmsKeyArns:
    Type: String
    Default: ""
    Description: Comma-separated. The customer-managed keys of any encrypted LLM judges in the cascade.
  BatchBucket:
    Type: String
    Default: ""
    Description: Turns the batch state machine on, for saved sessions in this bucket.
  BatchConcurrency:
    Type: Number
    Default: 4
    MinValue: 1
    MaxValue: 1000
  BatchRequestsPerMinute:
    Type: Number
    Default: 300
    MinValue: 0
    Description: For each of the BatchConcurrency workers. 0 for no limit.
  BatchToleratedFailurePercentage:
    Type: Number
    Default: 5
    MinValue: 0
    MaxValue: 100
  FailRateThreshold:
    Type: Number
    Default: 0.1
    MinValue: 0
    MaxValue: 1
  AlarmTopicArn:
    Type: String
    Default: ""
    Description: An SNS topic for the alarms.

Rules:
  JevNeedsAKey:
    RuleCondition: !Equals [!Ref Backend, jev]
    Assertions:
      - Assert: !Or [!Not [!Equals [!Ref JevApiKey, ""]], !Not [!Equals [!Ref JevSecretArn, ""]]]
        AssertDescription: Give JevApiKey or JevSecretArn.
  DeciderNeedsAUrl:
    RuleCondition: !Equals [!Ref Backend, decider]
    Assertions:
      - Assert: !Not [!Equals [!Ref BaseUrl, ""]]
        AssertDescription: Give BaseUrl.
      - Assert: !Or [!Equals [!Ref DeciderHost, http], !Not [!Equals [!Ref DeciderArn, ""]]]
        AssertDescription: Give DeciderArn, so that the function may invoke it.
  OnlineAndCascadeNeedLogGroups:
    RuleCondition: !Or [!Not [!Equals [!Ref AgentServiceName, ""]], !Equals [!Ref Cascade, "true"]]
    Assertions:
      - Assert: !Not [!Contains [!Ref AgentLogGroups, ""]]
        AssertDescription: Give AgentLogGroups.
  SubnetsNeedSecurityGroups:
    RuleCondition: !Not [!Equals [!Ref SubnetIds, ""]]
    Assertions:
      - Assert: !Not [!Equals [!Ref SecurityGroupIds, ""]]
        AssertDescription: Give SecurityGroupIds with SubnetIds.

Conditions:
  UsesJev: !Equals [!Ref Backend, jev]
  MakesSecret: !And [!Condition UsesJev, !Equals [!Ref JevSecretArn, ""]]
  HasSecretKey: !And [!Condition UsesJev, !Not [!Equals [!Ref JevSecretKmsKeyArn, ""]]]
  UsesSageMaker: !And [!Equals [!Ref Backend, decider], !Equals [!Ref DeciderHost, sagemaker]]
  UsesLambdaUrl: !And [!Equals [!Ref Backend, decider], !Equals [!Ref DeciderHost, lambda_url]]
  InVpc: !Not [!Equals [!Ref SubnetIds, ""]]
  IsOnline: !Not [!Equals [!Ref AgentServiceName, ""]]
  OnlineSession: !Or [!Equals [!Ref OnlineEvaluators, session], !Equals [!Ref OnlineEvaluators, "session,turn,tool_call"]]
  OnlineTurn: !Not [!Or [!Equals [!Ref OnlineEvaluators, session], !Equals [!Ref OnlineEvaluators, tool_call]]]
  OnlineToolCall: !Not [!Or [!Equals [!Ref OnlineEvaluators, session], !Equals [!Ref OnlineEvaluators, turn]]]
  HasCascade: !Equals [!Ref Cascade, "true"]
  HasJudgeFunctions: !Not [!Equals [!Ref JudgeFunctionArns, ""]]
  HasJudgeKeys: !Not [!Equals [!Ref JudgeKmsKeyArns, ""]]
  HasBatch: !Not [!Equals [!Ref BatchBucket, ""]]
  HasAlarmTopic: !Not [!Equals [!Ref AlarmTopicArn, ""]]

Globals:
  Function:
    Runtime: python3.13
    Architectures: [arm64]
    MemorySize: 512
    Layers: [!Ref DependenciesLayer, !Ref ConfigLayer]
    LoggingConfig:
      LogGroup: !Ref LogGroup
    Environment:
      Variables:
        DECISION_EVAL_BACKEND: !Ref Backend
        DECISION_EVAL_BASE_URL: !Ref BaseUrl
        DECISION_EVAL_MODEL: !Ref Model
        DECISION_EVAL_WINDOW: !Ref Window
        DECISION_EVAL_HOST: !Ref DeciderHost
        DECISION_EVAL_SECRET_ARN: !If [MakesSecret, !Ref JevSecret, !Ref JevSecretArn]
        DECISION_EVAL_CONFIG: /opt/decision-eval.toml
        DECISION_EVAL_STORE: !Sub dynamodb://${Table}
        POWERTOOLS_SERVICE_NAME: !Ref AWS::StackName

Resources:
  # The evaluator

  DependenciesLayer:
    Type: AWS::Serverless::LayerVersion
    Metadata:
      BuildMethod: makefile
      BuildArchitecture: arm64
    Properties:
      ContentUri: layers/dependencies
      CompatibleRuntimes: [python3.13]
      CompatibleArchitectures: [arm64]
      PublishLambdaVersion: true

  ConfigLayer:
    Type: AWS::Serverless::LayerVersion
    Properties:
      ContentUri: layers/config
      CompatibleArchitectures: [arm64]
      PublishLambdaVersion: true
      # SAM publishes no version when only a parameter changes, which would leave the aliases on the old settings. It does
      # make a new layer when a parameter in this list changes, and the function's VersionDescription then forces a
      # version. So list every parameter that the function depends on. Only the first entry is ever shown.
      Description: !Select
        - 0
        - - The configuration of decision-eval
          - !Ref Backend
          - !Ref BaseUrl
          - !Ref Model
          - !Ref Window
          - !Ref DeciderHost
          - !Ref JevSecretArn
          - !Ref SubnetIds
          - !Ref SecurityGroupIds
          - !Ref NamePrefix
          - !Ref FunctionTimeout
          - !Ref Cascade

  EvaluatorFunction:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: makefile
    Properties:
      CodeUri: src
      Handler: decision_eval.handler.lambda_handler
      Role: !GetAtt EvaluatorRole.Arn
      Timeout: !Ref FunctionTimeout
      # Any change, of a layer too, publishes a version and moves every alias to it.
      AutoPublishAlias: session
      AutoPublishAliasAllProperties: true
      VersionDescription: !Ref ConfigLayer
      VpcConfig: !If
        - InVpc
        - {SubnetIds: !Split [",", !Ref SubnetIds], SecurityGroupIds: !Split [",", !Ref SecurityGroupIds]}
        - !Ref AWS::NoValue
      Environment:
        Variables:
          DECISION_EVAL_NAME_PREFIX: !Ref NamePrefix
          DECISION_EVAL_QUEUE_URL: !If [HasCascade, !Ref Queue, ""]

  # An online config locks its evaluators, so nothing in an Evaluator resource may change from release to release.

  SessionPermission:
    Type: AWS::Lambda::Permission
    Properties:
      Action: lambda:InvokeFunction
      FunctionName: !Ref EvaluatorFunction.Alias
      Principal: bedrock-agentcore.amazonaws.com
      SourceAccount: !Ref AWS::AccountId

  SessionEvaluator:
    Type: AWS::BedrockAgentCore::Evaluator
    Properties:
      EvaluatorName: !Sub ${NamePrefix}_session
      Level: SESSION
      EvaluatorConfig:
        CodeBased:
          LambdaConfig:
            LambdaArn: !Ref EvaluatorFunction.Alias
            LambdaTimeoutInSeconds: 300

  TurnAlias:
    Type: AWS::Lambda::Alias
    Properties:
      Name: turn
      FunctionName: !Ref EvaluatorFunction
      FunctionVersion: !GetAtt EvaluatorFunction.Version.Version

  TurnPermission:
    Type: AWS::Lambda::Permission
    Properties:
      Action: lambda:InvokeFunction
      FunctionName: !Ref TurnAlias
      Principal: bedrock-agentcore.amazonaws.com
      SourceAccount: !Ref AWS::AccountId

  TurnEvaluator:
    Type: AWS::BedrockAgentCore::Evaluator
    Properties:
      EvaluatorName: !Sub ${NamePrefix}_turn
      Level: TRACE
      EvaluatorConfig:
        CodeBased:
          LambdaConfig:
            LambdaArn: !Ref TurnAlias
            LambdaTimeoutInSeconds: 300

  ToolCallAlias:
    Type: AWS::Lambda::Alias
    Properties:
      Name: tool_call
      FunctionName: !Ref EvaluatorFunction
      FunctionVersion: !GetAtt EvaluatorFunction.Version.Version

  ToolCallPermission:
    Type: AWS::Lambda::Permission
    Properties:
      Action: lambda:InvokeFunction
      FunctionName: !Ref ToolCallAlias
      Principal: bedrock-agentcore.amazonaws.com
      SourceAccount: !Ref AWS::AccountId

  ToolCallEvaluator:
    Type: AWS::BedrockAgentCore::Evaluator
    Properties:
      EvaluatorName: !Sub ${NamePrefix}_tool_call
      Level: TOOL_CALL
      EvaluatorConfig:
        CodeBased:
          LambdaConfig:
            LambdaArn: !Ref ToolCallAlias
            LambdaTimeoutInSeconds: 300

  Table:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - {AttributeName: pk, AttributeType: S}
        - {AttributeName: sk, AttributeType: S}
        - {AttributeName: shard, AttributeType: S}
        - {AttributeName: time, AttributeType: S}
      KeySchema:
        - {AttributeName: pk, KeyType: HASH}
        - {AttributeName: sk, KeyType: RANGE}
      GlobalSecondaryIndexes:
        - IndexName: by_time
          KeySchema:
            - {AttributeName: shard, KeyType: HASH}
            - {AttributeName: time, KeyType: RANGE}
          Projection: {ProjectionType: ALL}
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}
      # Records have no `expires` unless the configuration sets retention_days.
      TimeToLiveSpecification: {AttributeName: expires, Enabled: true}

  JevSecret:
    Type: AWS::SecretsManager::Secret
    Condition: MakesSecret
    Properties:
      Description: The TypeSafe API key of decision-eval
      SecretString: !Ref JevApiKey
      KmsKeyId: !If [HasSecretKey, !Ref JevSecretKmsKeyArn, !Ref AWS::NoValue]

  LogGroup:
    Type: AWS::Logs::LogGroup
    Properties:
      RetentionInDays: !Ref LogRetentionDays

  JudgingPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [logs:CreateLogStream, logs:PutLogEvents]
            Resource: !GetAtt LogGroup.Arn
          - Effect: Allow
            Action: [dynamodb:BatchGetItem, dynamodb:UpdateItem, dynamodb:PutItem, dynamodb:BatchWriteItem]
            Resource: !GetAtt Table.Arn
          - !If
            - UsesJev
            - Effect: Allow
              Action: secretsmanager:GetSecretValue
              Resource: !If [MakesSecret, !Ref JevSecret, !Ref JevSecretArn]
            - !Ref AWS::NoValue
          - !If
            - HasSecretKey
            - Effect: Allow
              Action: kms:Decrypt
              Resource: !Ref JevSecretKmsKeyArn
              Condition: {StringEquals: {kms:ViaService: !Sub "secretsmanager.${AWS::Region}.amazonaws.com"}}
            - !Ref AWS::NoValue
          - !If
            - UsesSageMaker
            - {Effect: Allow, Action: sagemaker:InvokeEndpoint, Resource: !Ref DeciderArn}
            - !Ref AWS::NoValue
          - !If
            - UsesLambdaUrl
            - {Effect: Allow, Action: lambda:InvokeFunctionUrl, Resource: !Ref DeciderArn}
            - !Ref AWS::NoValue
          - !If
            - UsesLambdaUrl
            - Effect: Allow
              Action: lambda:InvokeFunction
              Resource: !Ref DeciderArn
              Condition: {Bool: {lambda:InvokedViaFunctionUrl: "true"}}
            - !Ref AWS::NoValue

  EvaluatorRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}
      ManagedPolicyArns:
        - !Ref JudgingPolicy
        - !If
          - InVpc
          - !Sub arn:${AWS::Partition}:iam::aws:policy/service-role/AWSLambdaENIManagementAccess
          - !Ref AWS::NoValue
      Policies: !If
        - HasCascade
        - - PolicyName: queue
            PolicyDocument:
              Version: "2012-10-17"
              Statement:
                - {Effect: Allow, Action: sqs:SendMessage, Resource: !GetAtt Queue.Arn}
        - !Ref AWS::NoValue

  # Online scoring

  OnlineConfig:
    Type: AWS::BedrockAgentCore::OnlineEvaluationConfig
    Condition: IsOnline
    Properties:
      OnlineEvaluationConfigName: !Sub ${NamePrefix}_online
      ExecutionStatus: ENABLED
      EvaluationExecutionRoleArn: !GetAtt OnlineRole.Arn
      DataSourceConfig:
        CloudWatchLogs:
          ServiceNames: [!Ref AgentServiceName]
          LogGroupNames: !Ref AgentLogGroups
      Rule:
        SamplingConfig: {SamplingPercentage: !Ref SamplingPercentage}
        SessionConfig: {SessionTimeoutMinutes: !Ref SessionTimeoutMinutes}
      Evaluators:
        - !If [OnlineSession, {EvaluatorId: !GetAtt SessionEvaluator.EvaluatorId}, !Ref AWS::NoValue]
        - !If [OnlineTurn, {EvaluatorId: !GetAtt TurnEvaluator.EvaluatorId}, !Ref AWS::NoValue]
        - !If [OnlineToolCall, {EvaluatorId: !GetAtt ToolCallEvaluator.EvaluatorId}, !Ref AWS::NoValue]

  OnlineRole:
    Type: AWS::IAM::Role
    Condition: IsOnline
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: bedrock-agentcore.amazonaws.com}
            Action: sts:AssumeRole
            Condition:
              StringEquals: {aws:SourceAccount: !Ref AWS::AccountId}
              ArnLike:
                aws:SourceArn:
                  - !Sub arn:${AWS::Partition}:bedrock-agentcore:${AWS::Region}:${AWS::AccountId}:evaluator/*
                  - !Sub arn:${AWS::Partition}:bedrock-agentcore:${AWS::Region}:${AWS::AccountId}:online-evaluation-config/*
      Policies:
        - PolicyName: online
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:DescribeLogGroups, logs:StartQuery, logs:GetQueryResults]
                Resource: "*"
              - Effect: Allow
                Action: [logs:CreateLogGroup, logs:CreateLogStream, logs:PutLogEvents]
                Resource: !Sub arn:${AWS::Partition}:logs:${AWS::Region}:${AWS::AccountId}:log-group:/aws/bedrock-agentcore/evaluations/*
              - Effect: Allow
                Action: [logs:DescribeIndexPolicies, logs:PutIndexPolicy]
                # Join's delimiter cannot hold a reference, so there `*` stands for this partition, Region and account.
                Resource: !Split
                  - ","
                  - !Sub
                    - arn:${AWS::Partition}:logs:${AWS::Region}:${AWS::AccountId}:log-group:${Groups}:*,arn:${AWS::Partition}:logs:${AWS::Region}:${AWS::AccountId}:log-group:aws/spans:*,arn:${AWS::Partition}:logs:${AWS::Region}:${AWS::AccountId}:log-group:${Bare},arn:${AWS::Partition}:logs:${AWS::Region}:${AWS::AccountId}:log-group:aws/spans
                    - Groups: !Join [":*,arn:*:logs:*:*:log-group:", !Ref AgentLogGroups]
                      Bare: !Join [",arn:*:logs:*:*:log-group:", !Ref AgentLogGroups]
              - Effect: Allow
                Action: [lambda:InvokeFunction, lambda:GetFunction]
                Resource: [!GetAtt EvaluatorFunction.Arn, !Sub "${EvaluatorFunction.Arn}:*"]

  # The cascade

  Queue:
    Type: AWS::SQS::Queue
    Condition: HasCascade
    Properties:
      DelaySeconds: 60  # lets the other turns of the session be judged first
      VisibilityTimeout: 1800  # longer than the worker's timeout, and than its claim on a target
      MessageRetentionPeriod: 345600
      SqsManagedSseEnabled: true
      RedrivePolicy: {deadLetterTargetArn: !GetAtt DeadLetterQueue.Arn, maxReceiveCount: 5}

  DeadLetterQueue:
    Type: AWS::SQS::Queue
    Condition: HasCascade
    Properties:
      MessageRetentionPeriod: 1209600
      SqsManagedSseEnabled: true

  WorkerFunction:
    Type: AWS::Serverless::Function
    Condition: HasCascade
    Metadata:
      BuildMethod: makefile
    Properties:
      CodeUri: src
      Handler: decision_eval.lambdas.cascade.lambda_handler
      Role: !GetAtt WorkerRole.Arn
      Timeout: 900
      MemorySize: 1024
      Environment:
        Variables:
          DECISION_EVAL_LOG_GROUPS: !Join [",", !Ref AgentLogGroups]
          DECISION_EVAL_SESSION_MINUTES: !Ref SessionTimeoutMinutes
      Events:
        Flagged:
          Type: SQS
          Properties:
            Queue: !GetAtt Queue.Arn
            BatchSize: 5
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: {MaximumConcurrency: 2}  # with cascade.per_minute, keeps within the LLM judges' quotas

  WorkerRole:
    Type: AWS::IAM::Role
    Condition: HasCascade
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}
      Policies:
        - PolicyName: worker
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt LogGroup.Arn
              - Effect: Allow
                Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:GetQueueAttributes]
                Resource: !GetAtt Queue.Arn
              - Effect: Allow
                Action: [dynamodb:Query, dynamodb:PutItem, dynamodb:UpdateItem]
                Resource: !GetAtt Table.Arn
              - Effect: Allow
                Action: logs:StartQuery
                Resource: !Split
                  - ","
                  - !Sub
                    - arn:${AWS::Partition}:logs:${AWS::Region}:${AWS::AccountId}:log-group:${Groups}:*,arn:${AWS::Partition}:logs:${AWS::Region}:${AWS::AccountId}:log-group:aws/spans:*
                    - Groups: !Join [":*,arn:*:logs:*:*:log-group:", !Ref AgentLogGroups]
              - Effect: Allow
                Action: [logs:GetQueryResults, logs:StopQuery]
                Resource: "*"
              - Effect: Allow
                Action: [bedrock-agentcore:Evaluate, bedrock-agentcore:GetEvaluator]
                Resource:
                  - !Sub arn:${AWS::Partition}:bedrock-agentcore:::evaluator/*
                  - !Sub arn:${AWS::Partition}:bedrock-agentcore:${AWS::Region}:${AWS::AccountId}:evaluator/*
              # A custom LLM judge runs with its caller's rights. An inference profile may send a call to another Region.
              - Effect: Allow
                Action: [bedrock:InvokeModel, bedrock:InvokeModelWithResponseStream, bedrock:Converse, bedrock:ConverseStream]
                Resource:
                  - !Sub arn:${AWS::Partition}:bedrock:*::foundation-model/*
                  - !Sub arn:${AWS::Partition}:bedrock:*:${AWS::AccountId}:inference-profile/*
                  - !Sub arn:${AWS::Partition}:bedrock:*:${AWS::AccountId}:application-inference-profile/*
              - !If
                - HasJudgeFunctions
                - Effect: Allow
                  Action: [lambda:InvokeFunction, lambda:GetFunction]
                  Resource: !Split [",", !Ref JudgeFunctionArns]
                - !Ref AWS::NoValue
              - !If
                - HasJudgeKeys
                - {Effect: Allow, Action: kms:Decrypt, Resource: !Split [",", !Ref JudgeKmsKeyArns]}
                - !Ref AWS::NoValue

  # Batch jobs

  BatchFunction:
    Type: AWS::Serverless::Function
    Condition: HasBatch
    Metadata:
      BuildMethod: makefile
    Properties:
      CodeUri: src
      Handler: decision_eval.lambdas.batch.lambda_handler
      Role: !GetAtt BatchRole.Arn
      Timeout: 900
      MemorySize: 2048
      EphemeralStorage: {Size: 4096}
      VpcConfig: !If
        - InVpc
        - {SubnetIds: !Split [",", !Ref SubnetIds], SecurityGroupIds: !Split [",", !Ref SecurityGroupIds]}
        - !Ref AWS::NoValue
      Environment:
        Variables:
          DECISION_EVAL_RATE: !Ref BatchRequestsPerMinute

  BatchRole:
    Type: AWS::IAM::Role
    Condition: HasBatch
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}
      ManagedPolicyArns:
        - !Ref JudgingPolicy
        - !If
          - InVpc
          - !Sub arn:${AWS::Partition}:iam::aws:policy/service-role/AWSLambdaENIManagementAccess
          - !Ref AWS::NoValue
      Policies:
        - PolicyName: objects
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: s3:GetObject
                Resource:
                  - !Sub arn:${AWS::Partition}:s3:::${BatchBucket}/*
                  - !Sub ${BatchResults.Arn}/*

  BatchResults:
    Type: AWS::S3::Bucket
    Condition: HasBatch
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      PublicAccessBlockConfiguration:
        {BlockPublicAcls: true, BlockPublicPolicy: true, IgnorePublicAcls: true, RestrictPublicBuckets: true}
      LifecycleConfiguration:
        Rules: [{Status: Enabled, ExpirationInDays: 30}]

  BatchStateMachine:
    Type: AWS::StepFunctions::StateMachine
    Condition: HasBatch
    Properties:
      StateMachineName: !Sub ${AWS::StackName}-batch
      RoleArn: !GetAtt BatchStateMachineRole.Arn
      # As text, because parameters reach a structured Definition only as strings.
      DefinitionString: !Sub |
        {
          "StartAt": "JudgeAll",
          "States": {
            "JudgeAll": {
              "Type": "Map",
              "MaxConcurrency": ${BatchConcurrency},
              "ToleratedFailurePercentage": ${BatchToleratedFailurePercentage},
              "ItemReader": {
                "Resource": "arn:${AWS::Partition}:states:::s3:listObjectsV2",
                "Parameters": {"Bucket.$": "$.bucket", "Prefix.$": "$.prefix"}
              },
              "ItemBatcher": {
                "MaxItemsPerBatch": 25,
                "BatchInput": {"bucket.$": "$.bucket", "questions.$": "$.questions"}
              },
              "ItemProcessor": {
                "ProcessorConfig": {"Mode": "DISTRIBUTED", "ExecutionType": "STANDARD"},
                "StartAt": "Judge",
                "States": {
                  "Judge": {
                    "Type": "Task",
                    "Resource": "${BatchFunction.Arn}",
                    "Retry": [{"ErrorEquals": ["States.ALL"], "IntervalSeconds": 20, "MaxAttempts": 3, "JitterStrategy": "FULL"}],
                    "End": true
                  }
                }
              },
              "ResultWriter": {
                "Resource": "arn:${AWS::Partition}:states:::s3:putObject",
                "Parameters": {"Bucket": "${BatchResults}", "Prefix": "batches"}
              },
              "Next": "Summarise"
            },
            "Summarise": {
              "Type": "Task",
              "Resource": "${BatchFunction.Arn}",
              "Retry": [{"ErrorEquals": ["States.ALL"], "IntervalSeconds": 5, "MaxAttempts": 2}],
              "End": true
            }
          }
        }

  BatchStateMachineRole:
    Type: AWS::IAM::Role
    Condition: HasBatch
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: states.amazonaws.com}, Action: sts:AssumeRole}
      Policies:
        - PolicyName: map
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - {Effect: Allow, Action: lambda:InvokeFunction, Resource: !GetAtt BatchFunction.Arn}
              - {Effect: Allow, Action: s3:ListBucket, Resource: !Sub "arn:${AWS::Partition}:s3:::${BatchBucket}"}
              - Effect: Allow
                Action: [s3:PutObject, s3:GetObject, s3:ListMultipartUploadParts, s3:AbortMultipartUpload]
                Resource: !Sub ${BatchResults.Arn}/*
              - Effect: Allow
                Action: states:StartExecution
                Resource: !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-batch
              - Effect: Allow
                Action: [states:DescribeExecution, states:StopExecution]
                Resource: !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:execution:${AWS::StackName}-batch/*

  # Watching it. The searches find a new question's metrics by themselves.

  Dashboard:
    Type: AWS::CloudWatch::Dashboard
    Properties:
      DashboardName: !Sub ${AWS::StackName}-${AWS::Region}
      DashboardBody: !Sub |
        {"widgets": [
          {"type": "metric", "width": 8, "height": 6, "properties": {"title": "PASS by question", "region": "${AWS::Region}", "metrics": [[{"expression": "SEARCH('{DecisionEval,question,service} service=\"${AWS::StackName}\" MetricName=\"Pass\"', 'Sum', 300)", "label": "${!PROP('Dim.question')}"}]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {"title": "UNCERTAIN by question", "region": "${AWS::Region}", "metrics": [[{"expression": "SEARCH('{DecisionEval,question,service} service=\"${AWS::StackName}\" MetricName=\"Uncertain\"', 'Sum', 300)", "label": "${!PROP('Dim.question')}"}]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {"title": "FAIL by question", "region": "${AWS::Region}", "metrics": [[{"expression": "SEARCH('{DecisionEval,question,service} service=\"${AWS::StackName}\" MetricName=\"Fail\"', 'Sum', 300)", "label": "${!PROP('Dim.question')}"}]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Mean value by question", "region": "${AWS::Region}", "metrics": [[{"expression": "SEARCH('{DecisionEval,question,service} service=\"${AWS::StackName}\" MetricName=\"Value\"', 'Average', 300)", "label": "${!PROP('Dim.question')}"}]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Text cut, by question", "region": "${AWS::Region}", "metrics": [[{"expression": "SEARCH('{DecisionEval,question,service} service=\"${AWS::StackName}\" MetricName=\"Truncated\"', 'Sum', 300)", "label": "${!PROP('Dim.question')}"}]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Could not judge, by question", "region": "${AWS::Region}", "metrics": [[{"expression": "SEARCH('{DecisionEval,question,service} service=\"${AWS::StackName}\" MetricName=\"Error\"', 'Sum', 300)", "label": "${!PROP('Dim.question')}"}]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Not applicable, by question", "region": "${AWS::Region}", "metrics": [[{"expression": "SEARCH('{DecisionEval,question,service} service=\"${AWS::StackName}\" MetricName=\"NotApplicable\"', 'Sum', 300)", "label": "${!PROP('Dim.question')}"}]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Evaluations and faults", "region": "${AWS::Region}", "stat": "Sum", "metrics": [["DecisionEval", "Evaluations", "service", "${AWS::StackName}"], ["DecisionEval", "EvaluationErrors", "service", "${AWS::StackName}"], ["DecisionEval", "StoreFailures", "service", "${AWS::StackName}"], ["DecisionEval", "QueueFailures", "service", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Model latency, p95", "region": "${AWS::Region}", "stat": "p95", "metrics": [["DecisionEval", "Latency", "service", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Input tokens", "region": "${AWS::Region}", "stat": "Sum", "metrics": [["DecisionEval", "InputTokens", "service", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Logs scanned for the cascade", "region": "${AWS::Region}", "stat": "Sum", "metrics": [["DecisionEval", "ScannedBytes", "service", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Cascade", "region": "${AWS::Region}", "stat": "Sum", "metrics": [["DecisionEval", "Queued", "service", "${AWS::StackName}"], ["DecisionEval", "Escalated", "service", "${AWS::StackName}"], ["DecisionEval", "EscalationsHeld", "service", "${AWS::StackName}"], ["DecisionEval", "EscalationRetries", "service", "${AWS::StackName}"], ["DecisionEval", "JudgeErrors", "service", "${AWS::StackName}"]]}}
        ]}

  ErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A target could not be judged. The log has the cause.
      Namespace: DecisionEval
      MetricName: EvaluationErrors
      Dimensions: [{Name: service, Value: !Ref AWS::StackName}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      Threshold: 0
      ComparisonOperator: GreaterThanThreshold
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]

  CrashesAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The function ran out of time or memory. Raise FunctionTimeout, or MemorySize in the template.
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{Name: FunctionName, Value: !Ref EvaluatorFunction}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      Threshold: 0
      ComparisonOperator: GreaterThanThreshold
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]

  StoreFailuresAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Records went to the log, not the table. Import them.
      Namespace: DecisionEval
      MetricName: StoreFailures
      Dimensions: [{Name: service, Value: !Ref AWS::StackName}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      Threshold: 0
      ComparisonOperator: GreaterThanThreshold
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]

  FailRateAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Too many of the last hour's deciding checks failed.
      Metrics:
        - Id: share
          Expression: IF(pass_count + uncertain_count + fail_count >= 20, fail_count / (pass_count + uncertain_count + fail_count))
        - Id: pass_count
          ReturnData: false
          MetricStat:
            Metric: {Namespace: DecisionEval, MetricName: Pass, Dimensions: [{Name: service, Value: !Ref AWS::StackName}]}
            Period: 3600
            Stat: Sum
        - Id: uncertain_count
          ReturnData: false
          MetricStat:
            Metric: {Namespace: DecisionEval, MetricName: Uncertain, Dimensions: [{Name: service, Value: !Ref AWS::StackName}]}
            Period: 3600
            Stat: Sum
        - Id: fail_count
          ReturnData: false
          MetricStat:
            Metric: {Namespace: DecisionEval, MetricName: Fail, Dimensions: [{Name: service, Value: !Ref AWS::StackName}]}
            Period: 3600
            Stat: Sum
      EvaluationPeriods: 1
      Threshold: !Ref FailRateThreshold
      ComparisonOperator: GreaterThanThreshold
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]

  UncertainJumpAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The share of UNCERTAIN is far above its usual range. Run drift.
      Metrics:
        - Id: share
          Expression: IF(pass_count + uncertain_count + fail_count >= 20, uncertain_count / (pass_count + uncertain_count + fail_count))
        - Id: usual
          Expression: ANOMALY_DETECTION_BAND(share, 3)
        - Id: pass_count
          ReturnData: false
          MetricStat:
            Metric: {Namespace: DecisionEval, MetricName: Pass, Dimensions: [{Name: service, Value: !Ref AWS::StackName}]}
            Period: 3600
            Stat: Sum
        - Id: uncertain_count
          ReturnData: false
          MetricStat:
            Metric: {Namespace: DecisionEval, MetricName: Uncertain, Dimensions: [{Name: service, Value: !Ref AWS::StackName}]}
            Period: 3600
            Stat: Sum
        - Id: fail_count
          ReturnData: false
          MetricStat:
            Metric: {Namespace: DecisionEval, MetricName: Fail, Dimensions: [{Name: service, Value: !Ref AWS::StackName}]}
            Period: 3600
            Stat: Sum
      EvaluationPeriods: 1
      ThresholdMetricId: usual
      ComparisonOperator: GreaterThanUpperThreshold
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]

  QueueFailuresAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: HasCascade
    Properties:
      AlarmDescription: Flagged records could not be queued for the LLM judges.
      Namespace: DecisionEval
      MetricName: QueueFailures
      Dimensions: [{Name: service, Value: !Ref AWS::StackName}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      Threshold: 0
      ComparisonOperator: GreaterThanThreshold
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]

  JudgeErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: HasCascade
    Properties:
      AlarmDescription: An LLM judge refused a target, or failed on it. The log has the cause.
      Namespace: DecisionEval
      MetricName: JudgeErrors
      Dimensions: [{Name: service, Value: !Ref AWS::StackName}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      Threshold: 0
      ComparisonOperator: GreaterThanThreshold
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]

  DeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: HasCascade
    Properties:
      AlarmDescription: Escalations failed repeatedly. Fix the cause, then redrive the queue.
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{Name: QueueName, Value: !GetAtt DeadLetterQueue.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      Threshold: 0
      ComparisonOperator: GreaterThanThreshold
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]

  DailyCapAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: HasCascade
    Properties:
      AlarmDescription: The daily cap is holding escalations back.
      Namespace: DecisionEval
      MetricName: EscalationsHeld
      Dimensions: [{Name: service, Value: !Ref AWS::StackName}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      Threshold: 0
      ComparisonOperator: GreaterThanThreshold
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]

Outputs:
  SessionEvaluatorId:
    Value: !GetAtt SessionEvaluator.EvaluatorId
  TurnEvaluatorId:
    Value: !GetAtt TurnEvaluator.EvaluatorId
  ToolCallEvaluatorId:
    Value: !GetAtt ToolCallEvaluator.EvaluatorId
  Store:
    Description: For --store and DECISION_EVAL_STORE
    Value: !Sub dynamodb://${Table}
  FunctionName:
    Value: !Ref EvaluatorFunction
  LogGroupName:
    Value: !Ref LogGroup
  OnlineConfigId:
    Condition: IsOnline
    Value: !GetAtt OnlineConfig.OnlineEvaluationConfigId
  BatchStateMachineArn:
    Condition: HasBatch
    Value: !Ref BatchStateMachine
