"""A glossary of the Chinese words that tools are described with, so that a query in one language finds the other."""

import re

# An entry is the English, then the Chinese words for it. The glossary is model-written.
_GLOSSARY = """
    get: 获取 取得 获得; search: 搜索 搜寻 查找 检索 寻找; query: 查询 查看; list: 列表 列出 清单
    create: 创建 新建 建立; generate: 生成; add: 添加 增加 新增; insert: 插入; update: 更新; edit: 编辑 修改
    delete: 删除 移除; read: 读取 阅读; write: 写入; save: 保存 存储; open: 打开; close: 关闭; send: 发送
    receive: 接收; upload: 上传; download: 下载; import: 导入; export: 导出; convert: 转换; translate: 翻译
    calculate: 计算; analyze: 分析; parse: 解析; summary: 总结 摘要; compare: 比较 对比; recommend: 推荐
    filter: 筛选 过滤; sort: 排序; merge: 合并; split: 拆分 分割; copy: 复制; move: 移动; rename: 重命名; replace: 替换
    extract: 提取; run: 运行 执行; start: 启动 开始; stop: 停止; cancel: 取消; check: 检查 验证; submit: 提交
    approve: 审批 批准; publish: 发布; deploy: 部署; install: 安装; subscribe: 订阅; share: 分享; login: 登录
    register: 注册; play: 播放; draw: 绘制; predict: 预测; monitor: 监控; recognize: 识别; encrypt: 加密; decrypt: 解密
    compress: 压缩; backup: 备份; restore: 恢复; sync: 同步; plan: 规划 计划; scrape: 抓取 爬取; click: 点击
    print: 打印; statistics: 统计; random: 随机; current: 当前 现在 目前; latest: 最新 最近; real time: 实时
    history: 历史; detail: 详情 详细; information: 信息; status: 状态; type: 类型; category: 分类 类别
    name: 名称 名字 姓名; title: 标题; content: 内容; keyword: 关键词 关键字; tag: 标签; count: 数量; result: 结果
    record: 记录; setting: 设置 配置; version: 版本; permission: 权限; data: 数据; date: 日期; time: 时间
    timezone: 时区; today: 今天 今日; tomorrow: 明天; yesterday: 昨天; week: 星期 本周 一周; calendar: 日历 日程
    lunar calendar: 农历 阴历; solar calendar: 公历 阳历; almanac: 黄历; holiday: 节日 假期 节假日; birth: 出生 生日
    horoscope: 星座 运势; meeting: 会议; reminder: 提醒; alarm: 闹钟; task: 任务 待办; event: 事件 活动; file: 文件
    folder: 文件夹 目录; path: 路径; document: 文档; text: 文本 文字; table: 表格; chart: 图表; report: 报告 报表
    slide: 幻灯片 演示文稿; note: 笔记; page: 页面; paragraph: 段落; template: 模板; format: 格式; mind map: 思维导图
    image: 图片 图像 照片; screenshot: 截图; video: 视频; audio: 音频; speech: 语音; music: 音乐; song: 歌曲
    lyrics: 歌词; movie: 电影; tv: 电视 电视剧; anime: 动漫 动画; book: 图书 书籍; novel: 小说; game: 游戏; sport: 体育
    match: 比赛 赛事; news: 新闻 资讯 快讯 头条; trending: 热榜 热搜 热点 热门; ranking: 排行 排名 榜单; article: 文章
    paper: 论文; author: 作者; blog: 博客; post: 帖子; comment: 评论; rating: 评分; topic: 话题 主题; question: 问题
    answer: 回答 答案; encyclopedia: 百科; technology: 科技 技术; business: 商业; politics: 政治 时政; culture: 文化
    entertainment: 娱乐; education: 教育; course: 课程; school: 学校; student: 学生; exam: 考试; law: 法律
    contract: 合同; job: 职位 招聘; user: 用户; account: 账户 账号; password: 密码; customer: 客户; employee: 员工
    department: 部门; team: 团队; company: 公司 企业; contact: 联系人 通讯录; message: 消息; email: 邮件 邮箱
    sms: 短信; phone: 电话 手机; notification: 通知; chat: 聊天 对话; group: 群组; support ticket: 工单; project: 项目
    product: 商品 产品; order: 订单 下单; cart: 购物车; buy: 购买 买; sell: 出售 销售; price: 价格 价钱
    discount: 折扣 优惠; payment: 支付 付款; refund: 退款; invoice: 发票; bill: 账单; inventory: 库存
    delivery: 快递 物流 配送 外卖; shop: 商店 店铺; finance: 金融 财经 财务; stock: 股票 股价; fund: 基金; bond: 债券
    market: 市场 行情; trade: 交易; investment: 投资; exchange rate: 汇率; currency: 货币; interest rate: 利率
    loan: 贷款; bank: 银行; balance: 余额; amount: 金额; tax: 税; insurance: 保险; revenue: 收入; profit: 利润
    economy: 经济; weather: 天气; forecast: 预报; temperature: 温度 气温; humidity: 湿度; rain: 下雨 降雨 降水
    air quality: 空气质量; map: 地图; address: 地址; location: 位置 地点; coordinates: 坐标 经纬度; latitude: 纬度
    longitude: 经度; city: 城市; country: 国家; region: 地区 区域; nearby: 附近 周边; distance: 距离
    route: 路线 线路 路径规划; navigation: 导航; traffic: 交通 路况; drive: 驾车; walk: 步行; bicycle: 骑行; bus: 公交
    subway: 地铁; taxi: 打车 出租车; car: 汽车 车辆; train: 火车 列车 高铁 车次; station: 车站 火车站
    ticket: 票 车票 门票; fare: 票价; seat: 座位; flight: 航班 机票; airport: 机场; departure: 出发; arrival: 到达
    destination: 目的地; travel: 旅游 旅行 出行; hotel: 酒店 住宿; reserve: 预订 预约; attraction: 景点
    restaurant: 餐厅 餐馆; food: 美食 食物; recipe: 菜谱 食谱 做法; dish: 菜品; ingredient: 食材; meal: 膳食 用餐
    health: 健康; doctor: 医生; hospital: 医院; drug: 药品 药物; disease: 疾病; house: 房屋 房产; web: 网页 网站
    link: 链接 网址; browser: 浏览器; domain: 域名; network: 网络; server: 服务器; database: 数据库; code: 代码
    repository: 仓库; branch: 分支; command: 命令; log: 日志; error: 错误; test: 测试; component: 组件; api: 接口
    model: 模型; device: 设备; system: 系统; process: 进程; application: 应用; security: 安全; language: 语言
"""
_ENGLISH_OF = {
    word: english.strip()
    for entry in re.split(r"[;\n]", _GLOSSARY.strip())
    for english, _, chinese in [entry.partition(":")]
    for word in chinese.split()
}
_LONGEST = max(map(len, _ENGLISH_OF))


def gloss(text: str) -> list[str]:
    """Give the English for each word of the glossary in the text, in order. The longest word at each place wins."""
    found: list[str] = []
    at = len(text) if text.isascii() else 0
    while at < len(text):
        word = next((text[at:end] for end in range(at + _LONGEST, at, -1) if text[at:end] in _ENGLISH_OF), "")
        found += _ENGLISH_OF[word].split() if word else []
        at += len(word) or 1
    return found
