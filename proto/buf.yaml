version: v2
lint:
  use:
    - STANDARD
  except:
    # Google's AIPs return the resource itself from Get, Create and Update (AIP-131),
    - RPC_RESPONSE_STANDARD_NAME
    - RPC_REQUEST_RESPONSE_UNIQUE
    # and do not prefix the values of a nested enum (AIP-126).
    - ENUM_VALUE_PREFIX
  ignore:
    # Spoken between nodes only.
    - acsd/peer
breaking:
  use:
    - FILE
