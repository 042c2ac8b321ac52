# shellcheck shell=bash
# Apache Kafka's released jars, resolved by Maven under the machine's own settings.

# shellcheck source=scripts/lib/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

# Kafka's logging back end differs between releases. slf4j-simple suits them all, needs no file and
# starts faster, so it replaces whichever one a release asks for.
dependency() {
    cat <<XML
<dependency><groupId>$1</groupId><artifactId>$2</artifactId><version>$3</version><exclusions>
  <exclusion><groupId>*</groupId><artifactId>log4j-slf4j-impl</artifactId></exclusion>
  <exclusion><groupId>*</groupId><artifactId>slf4j-reload4j</artifactId></exclusion>
  <exclusion><groupId>*</groupId><artifactId>slf4j-log4j12</artifactId></exclusion>
</exclusions></dependency>
XML
}

# download_jars FOLDER VERSION ARTIFACT...: FOLDER appears only once it is complete. An artifact
# is the name of one of Kafka's, or GROUP:NAME:VERSION.
download_jars() {
    local folder=$1 version=$2 artifact coordinates work=$1.partial
    shift 2
    [[ ! -d $folder ]] || return 0
    need_command mvn maven
    say "downloading Apache Kafka $version ($*)"
    rm -rf "$work"
    mkdir -p "$work"
    {
        echo '<project><modelVersion>4.0.0</modelVersion><groupId>local</groupId>'
        echo '<artifactId>jars</artifactId><version>1</version><dependencies>'
        for artifact; do
            [[ $artifact == *:* ]] || artifact=org.apache.kafka:$artifact:$version
            IFS=: read -ra coordinates <<<"$artifact"
            dependency "${coordinates[@]}"
        done
        dependency org.slf4j slf4j-simple 1.7.36
        dependency org.slf4j slf4j-api 1.7.36
        echo '</dependencies></project>'
    } >"$work/pom.xml"
    MAVEN_OPTS="-XX:TieredStopAtLevel=1 -XX:+UseSerialGC ${MAVEN_OPTS:-}" \
        mvn --batch-mode --quiet --strict-checksums --file "$work/pom.xml" \
        org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies \
        -DincludeScope=runtime -DoutputDirectory="$work" >"$work/log" 2>&1 ||
        die "Maven could not fetch Kafka $version: $(grep -m1 ERROR "$work/log")"
    mv "$work" "$folder"
}

# classpath VERSION SET: prints the jars of one of the sets below; broker has the tools.
classpath() {
    local folder=$cache/kafka/$1/$2 artifacts jars
    case $2 in
    broker)
        artifacts=(kafka_2.13)
        # These releases predate Scala 2.13, and their ZooKeeper cannot connect on Java 14 or later.
        [[ $1 != 2.[0-3].* ]] || artifacts=(kafka_2.12 org.apache.zookeeper:zookeeper:3.5.7)
        artifacts+=(kafka-tools kafka-clients)
        ;;
    clients) artifacts=(kafka-clients) ;;
    streams) artifacts=(kafka-streams) ;;
    connect) artifacts=(connect-runtime connect-json) ;;
    mirror) artifacts=(connect-mirror connect-runtime connect-json) ;;
    spring) artifacts=(kafka-clients org.springframework.kafka:spring-kafka:4.1.3) ;;
    kroxylicious) artifacts=(io.kroxylicious:kroxylicious-runtime:0.12.0) ;;
    *) die "no classpath is named '$2'; scripts/kafka --help lists them" ;;
    esac
    [[ -d $folder ]] || locked maven download_jars "$folder" "$1" "${artifacts[@]}" || exit
    jars=("$folder"/*.jar)
    (
        IFS=:
        echo "${jars[*]}"
    )
}
